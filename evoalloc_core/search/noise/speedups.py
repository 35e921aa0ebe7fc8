"""With `evaluation.timing`, a new best must be significantly faster on fresh rounds. If not, it ties."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from evoalloc_core.allocation.outcome import outcome_of
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.evaluation.ratios import bounds, levels
from evoalloc_core.evaluation.trial import Opener, Trial
from evoalloc_core.records.tables import Case, Cause, Notice, Row
from evoalloc_core.search.noise.confirmation import FIRST_RERUN, failed, with_revised

TIMED_CONFIRMATIONS = 8
"""The most for one program. It takes this many only for a small gain on a very busy machine."""
LEAST_GAIN = 0.02
"""A smaller share may be only how two processes differ, as in their layout in memory."""
SIGNIFICANCE = 0.01


def clears(plan: Plan, score: float | None, best: Case) -> bool:
    """Whether a score is better than the best's by more than `LEAST_GAIN`."""
    return plan.beats(score, (best.score or 0) * (1 + plan.sign * LEAST_GAIN))


@dataclass(frozen=True)
class Rematch:
    """Fresh, whole evaluations of one program beside `best`, each in new processes."""

    plan: Plan
    best: Case
    first: Sequence[float] = ()
    """The unit scores that drew attention to it. They can keep it in play, but prove nothing."""
    trials: tuple[Trial, ...] = ()

    def played(self, evaluate: Callable[[int], Trial], most: int) -> "Rematch":
        """After up to `most` evaluations, given their number: as many as it takes to decide."""
        rematch = self
        while len(rematch.trials) < most and not (rematch.won or rematch.lost or rematch._cut):
            rematch = replace(rematch, trials=(*rematch.trials, evaluate(len(rematch.trials))))
        return rematch

    @property
    def scores(self) -> list[float]:
        whole = (trial.evidence().scores for trial in self.trials)
        return [score for scores in whole if len(scores) == self.plan.size for score in scores]

    @property
    def failed(self) -> bool:
        return any(trial.evidence().failed for trial in self.trials)

    @cached_property
    def won(self) -> bool:
        ends = bounds(self.plan, self.scores, SIGNIFICANCE)
        return not self.failed and all(clears(self.plan, end, self.best) for end in ends)

    @property
    def lost(self) -> bool:
        if self.failed or not self.scores:
            return self.failed
        pooled = self.plan.score(levels(self.plan, [*self.first, *self.scores]))
        used_up = len(self.scores) == TIMED_CONFIRMATIONS * self.plan.size
        return not self.won and (used_up or not clears(self.plan, pooled, self.best))

    @property
    def _cut(self) -> bool:
        return any(trial.cut for trial in self.trials)


def confirm_speedups(
    plan: Plan,
    best: Case | None,
    cases: Sequence[Case],
    rows: Sequence[Row],
    room: int,
    opener_of: Callable[[str], Opener],
) -> tuple[list[Case], list[Row]]:
    """A generation's cases and rows after at most `room` full evaluations, the most promising first."""
    if best is None:
        return [levelled(plan, case) for case in cases], list(rows)
    claims = [case for case in cases if case.outcome == "new_best"]
    bar, revised, trials = best.score, dict[str, Case](), list[Trial]()
    for claim in sorted(claims, key=lambda case: -plan.sign * (case.score or 0)):
        if not clears(plan, claim.score, best):
            revised[claim.candidate_id] = _scored(plan, claim, best.unit_scores)
        elif plan.beats(claim.score, bar):
            most = min(room - len(trials), TIMED_CONFIRMATIONS)
            case, paid = rematched(plan, claim, best, most, opener_of(claim.candidate_id))
            revised[case.candidate_id], bar = case, case.score if _leads(plan, case, bar) else bar
            trials += paid
    cases, rows = with_revised(plan, cases, rows, revised)
    return cases, [*rows, *(row for trial in trials for row in trial.rows()), *unpaired(trials)]


def rematched(plan: Plan, case: Case, best: Case, most: int, opener: Opener) -> tuple[Case, Sequence[Trial]]:
    """A case after its rematch. If that is left undecided, the case counts as unconfirmed."""
    cause: Cause = "seed" if case.cause == "seed" else "confirm"

    def evaluate(number: int) -> Trial:
        return Trial(case.candidate_id, case.generation, plan, rerun=FIRST_RERUN + number).run(opener, cause)

    first = () if cause == "seed" else case.unit_scores  # a seed was timed alone
    rematch = Rematch(plan, best, first).played(evaluate, most)
    case = replace(case, work=case.work + sum(trial.work for trial in rematch.trials))
    if rematch.won or rematch.lost:
        last = rematch.trials[-1].evidence()
        case = replace(case, confirmations=len(rematch.trials), metrics=last.metrics, feedback=last.feedback)
    if rematch.failed:
        case = failed(case, rematch.trials[-1].evidence())
    elif rematch.scores:
        fresh = levels(plan, rematch.scores)
        tied = rematch.lost and plan.beats(plan.score(fresh), best.score)
        case = _scored(plan, case, best.unit_scores if tied else fresh)
    return case, rematch.trials


def levelled(plan: Plan, case: Case) -> Case:
    """A case that was timed alone, fit to be the rival of others."""
    return case if case.score is None else _scored(plan, case, levels(plan, case.unit_scores))


def unpaired(trials: Iterable[Trial]) -> list[Notice]:
    """A warning, if any of these had to go on without its rival."""
    return [
        Notice(
            generation=trial.generation,
            kind="warning",
            text=f"The program that {trial.candidate_id} was to be timed against kept failing, so it was "
            f"timed alone, and drift may pass for a gain: {result.unpaired[-300:]}",
        )
        for trial in trials
        for result in trial.results.values()
        if result.unpaired
    ][:1]


def _leads(plan: Plan, case: Case, bar: float | None) -> bool:
    return bool(case.confirmations) and plan.beats(case.score, bar)


def _scored(plan: Plan, case: Case, scores: tuple[float, ...]) -> Case:
    score = plan.score(scores)
    outcome = case.outcome and outcome_of(plan, score, case.parent_score, case.best_score)
    return replace(case, score=score, unit_scores=scores, outcome=outcome)
