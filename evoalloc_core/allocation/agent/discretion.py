"""What is left to the model's judgement, and whether that is worth what it costs.

The model reads the code, which the statistical estimate cannot, so its view may change the estimate's chance
by a factor of `WEIGHT`. A candidate is in doubt only if that could decide the matter either way.
"""

from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from evoalloc_core.allocation.allocator import Situation
from evoalloc_core.allocation.cases import ASKED, Cases
from evoalloc_core.allocation.racing.assessment import Assessment, Racing
from evoalloc_core.allocation.racing.losses import PRIOR_BESTS
from evoalloc_core.records.tables import Case

WEIGHT = 4
HOPELESS = 0.01
"""A denial with a lower chance than this is not worth a question."""
RECENT_CASES = 50
USUAL_RACE = 0.3
"""The work that a race is taken to need, before any has been run."""
CHANGED = "changed"
"""The key, in a verdict's note, that shows that the model did not answer as `learned` would have."""
UNSEEN = "unseen_tokens"
"""The key of what the request took beyond its text."""
IDLE_OPENINGS, IDLE_PAUSE = 12, 4
"""Once so many openings in a row have changed nothing, they are asked about once in this many generations."""
PAUSE = 8
"""The fewest generations before a model that cost too much is tried again."""


@dataclass(frozen=True)
class Discretion:
    situation: Situation
    racing: Racing
    bar: float
    """The value under which `learned` denies."""

    def in_doubt(self, assessment: Assessment) -> bool:
        """Whether a grant and a denial could both stand."""
        if assessment.value < self.bar:
            return assessment.value * WEIGHT >= self.bar and assessment.estimate.chance >= HOPELESS
        work, chance = self.at_stake(assessment), assessment.estimate.chance / WEIGHT
        return self.within_risk and chance / work < self.break_even * self._usual_chance / self._usual_work

    def at_stake(self, assessment: Assessment) -> float:
        """The work that a denial would save."""
        return assessment.expected_work if assessment.estimate.share else self._usual_work

    @cached_property
    def break_even(self) -> float:
        """A fresh proposal beats an unseen candidate whose chance is under this multiple of the usual one."""
        proposal = self.situation.prices.proposal or 0.0
        return self.situation.scarcity * self._usual_work / (proposal + self._usual_work)

    @cached_property
    def within_risk(self) -> bool:
        """Whether `allocator.risk` has room for a denial that the estimate disagrees with."""
        risk, losses = self.racing.risk, self.racing.losses
        if risk == 0 or self.racing.overrun:
            return False
        return risk is None or losses.lost <= risk * (losses.lost + losses.found + PRIOR_BESTS)

    @cached_property
    def too_dear(self) -> str | None:
        """If a decision by the model has cost more than it can save, a clause that says so."""
        cost = self.situation.prices.allocating / len(self._asked) if self._asked else 0.0
        if cost <= self._wasted_work:
            return None
        return (
            f"asking the model has cost as much as {cost:.2g} units of work for each candidate, and can save "
            f"about {self._wasted_work:.2g}"
        )

    @cached_property
    def resting(self) -> bool:
        """Whether the model is too dear to ask now. It is tried again after ever longer pauses."""
        last = self._asked[-1].generation if self._asked else 0
        return self.too_dear is not None and self.situation.generation - last <= max(PAUSE, last)

    @cached_property
    def skips_openings(self) -> bool:
        """Whether the tokens are better kept for continuations, revisions, and openings in more detail."""
        opened = self.situation.history.asked(unseen=True)[-IDLE_OPENINGS:]
        idle = len(opened) == IDLE_OPENINGS and not any(CHANGED in case.notes["steps"][0] for case in opened)
        return idle and self.situation.generation - opened[-1].generation < IDLE_PAUSE

    @cached_property
    def unseen_tokens(self) -> int:
        """What the latest requests took beyond their text."""
        steps = (step for case in self._asked[-IDLE_OPENINGS:] for step in case.notes["steps"])
        return round(fmean([step.get(UNSEEN, 0) for step in steps if ASKED in step] or [0]))

    @cached_property
    def _asked(self) -> Cases:
        return self.situation.history.asked()

    @cached_property
    def _tried(self) -> list[Case]:
        """The recent cases that show what a candidate costs unless it is discarded."""
        recent = self.racing.estimator.recent[-RECENT_CASES:]
        return [case for case in recent if case.work and case.cause != "explore" and not case.reopens]

    @cached_property
    def _usual_work(self) -> float:
        return self._mean(sum(case.work for case in self._tried))

    @cached_property
    def _wasted_work(self) -> float:
        """What perfect foresight would save on a candidate."""
        return self._mean(sum(case.work for case in self._tried if case.outcome != "new_best"))

    @cached_property
    def _usual_chance(self) -> float:
        return self.racing.estimator.usual_chance(self.racing.estimator.recent[-RECENT_CASES:])

    def _mean(self, total: float) -> float:
        return (total + (USUAL_RACE if self.situation.plan.divisible else 1)) / (len(self._tried) + 1)
