"""A generation of the user's own programs. Nothing is proposed or decided, and each is evaluated in full."""

from collections.abc import Sequence
from dataclasses import replace

from evoalloc_core.allocation.allocator import Brief
from evoalloc_core.allocation.episode import Episode, start_seed
from evoalloc_core.base.text import number, one_line
from evoalloc_core.evaluation.constraints import why_failed
from evoalloc_core.programs import blocks
from evoalloc_core.records.tables import ADDED, Candidate, Steering
from evoalloc_core.search.checkpoint import Checkpoint
from evoalloc_core.search.generation import Generation
from evoalloc_core.search.orders import candidate_id


def added_candidate(generation: int, slot: int, code: str | None, source: str) -> Candidate:
    """It has no parent, so that no edit, model or lineage gets the credit for its score."""
    return Candidate(
        candidate_id=candidate_id(generation, slot),
        generation=generation,
        slot=slot,
        parent_id=None,
        code=code,
        operator=ADDED,
        description=f"Added from {source}",
    )


def matching_seed(seeds: Sequence[str], code: str) -> str:
    """The seed that has this program's frozen text, or else the first."""
    return next((seed for seed in seeds if blocks.same_frozen(seed, code)), seeds[0])


class Additions(Generation):
    def mutate(self) -> None:
        self.proposed = [
            added_candidate(self.number, slot, request.code, request.text)
            for slot, request in enumerate(self.guidance.requests)
        ]

    def _verdicts(self) -> list[Candidate]:
        """A repeat passes if that program's outcome is unknown. None is rejected for being merely similar."""
        search = self.search
        return [
            search.screen.check(each, matching_seed(search.problem.seeds, each.code or ""), self._unknown)
            for each in self.proposed
        ]

    def _opened(self) -> list[Episode]:
        briefs = (
            Brief(
                candidate_id=each.candidate_id,
                slot=each.slot,
                parent_id=None,
                description=each.description,
                operator=ADDED,
                reopens=each.reopens,
            )
            for each in self.passed
        )
        return [start_seed(self.situation, brief, "added") for brief in briefs]

    def _checkpoint(self, before: Checkpoint, after: Checkpoint) -> Checkpoint:
        """These programs say nothing of how the proposals are going, but a new best renews the patience."""
        after = super()._checkpoint(before, after)
        return replace(
            after,
            unusable_streak=before.unusable_streak,
            failures=before.failures,
            undistilled=before.undistilled,
            stagnant=before.stagnant if after.stagnant else 0,
            reconsidering=before.reconsidering + 1,
            ended=before.ended,
        )

    def _answered(self, after: Checkpoint) -> list[Steering]:
        return [
            replace(request, candidate_id=candidate.candidate_id, result=self._result(candidate, after))
            for request, candidate in zip(self.guidance.requests, self.screened, strict=True)
        ]

    def _result(self, candidate: Candidate, after: Checkpoint) -> str:
        if (case := self.search.history.get(candidate.candidate_id)) is None:
            return f"It was not evaluated: {candidate.screen_detail}."
        if case.outcome is None:
            return "A limit ended its evaluation. Add it again, and resume with a higher limit."
        if case.score is None:
            cause = one_line(why_failed(case.feedback, case.violation), 300)
            return f"It failed: {cause or 'the evaluator marked it as not valid.'}"
        if case.candidate_id == after.best_id:
            return f"It scores {number(case.score)}, a new best."
        if case.candidate_id in after.front:
            return f"It scores {number(case.score)}, and joins the front."
        best = self.search.score(after.best_id)
        unconfirmed = self.base.noisy and not case.confirmations and self.search.plan.beats(case.score, best)
        caveat = ", which the limits left no room to confirm" * unconfirmed
        return f"It scores {number(case.score)}{caveat}; the best is {number(best)}."

    def _unknown(self, name: str) -> bool:
        case = self.situation.history.get(name)
        return case is not None and case.outcome is None and case.score is None
