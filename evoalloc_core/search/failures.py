"""When a search in which everything keeps failing gives up."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from evoalloc_core.base.prompts import clip
from evoalloc_core.records.tables import Candidate, Case
from evoalloc_core.settings.run import Settings

KEEPS_FAILING = "keeps_failing"
"""The reason to stop."""
PATIENCE = 5
"""A streak must also be this many times the longest that the run has come through, so that a problem on
which most candidates fail is told from one on which all have begun to."""
UNUSABLE_GENERATIONS, UNUSABLE_FREE_PROPOSALS = 5, 40
UNUSABLE_AGENT_CALLS = 8
_NO_FAILURE = ("passed", "duplicate", "near_duplicate", "similar")


@dataclass(frozen=True)
class FailureStreak:
    """The candidates that failed in a row. A repeat, or one that was never run, is passed over."""

    streak: int = 0
    longest: int = 0
    """The longest streak that a working candidate has ended."""
    cause: str = ""
    """Of the latest failure."""

    def after(
        self, settings: Settings, candidates: Sequence[Candidate], cases: Sequence[Case]
    ) -> "FailureStreak":
        streak, longest, cause = self.streak, self.longest, self.cause
        by_id = {case.candidate_id: case for case in cases if case.cause != "seed"}
        for candidate in candidates:
            case = by_id.get(candidate.candidate_id)
            if is_failed_proposal(settings, candidate):
                streak, cause = streak + 1, candidate.screen_detail or candidate.screen
            elif case and _has_failed(case):
                streak, cause = streak + 1, case.feedback.strip() or "The evaluator marked it as not valid."
            elif case and has_worked(case):
                streak, longest, cause = 0, max(longest, streak), ""
        return FailureStreak(streak, longest, clip(cause, 600))

    def limit(self, settings: Settings) -> int:
        return max(settings.search.max_failures, PATIENCE * self.longest)

    def is_long(self, settings: Settings) -> bool:
        """Enough to be told of, if the run ends on it."""
        return 4 * self.streak >= self.limit(settings)


def has_worked(case: Case) -> bool:
    """Whether a candidate was run, in part or in full, and did not fail."""
    return case.cause != "seed" and not _has_failed(case) and bool(case.work or case.outcome)


def _has_failed(case: Case) -> bool:
    """A program that only breaks a constraint has run as it should."""
    return case.outcome == "invalid" and case.violation is None


def is_failed_proposal(settings: Settings, candidate: Candidate) -> bool:
    """Only a model's or a coding agent's: a mutator that gives no program may just have none left."""
    by_model = bool(settings.proposers) and not settings.mutator and candidate.parent_id is not None
    return by_model and candidate.screen not in _NO_FAILURE


def unusable_limit(settings: Settings) -> int:
    """How many generations in a row may have nothing past the screen.

    The built-in mutator's proposals are free, and a few in a row often repeat a program by chance. A coding
    agent's are dear, and one that is set up wrongly may be paid for each and edit nothing.
    """
    if settings.agent.command and not settings.models:
        return math.ceil(UNUSABLE_AGENT_CALLS / settings.generation_size)
    if settings.models or settings.mutator:
        return UNUSABLE_GENERATIONS
    return max(UNUSABLE_GENERATIONS, math.ceil(UNUSABLE_FREE_PROPOSALS / settings.generation_size))
