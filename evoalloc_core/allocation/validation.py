"""A challenger strategy decides in shadow beside the incumbent, and replaces it only by doing better."""

from dataclasses import dataclass, replace

from evoalloc_core.records.tables import Action, Case, Strategy, Validation

DISAGREEMENTS = 2
CRITERIA = ("missed_bests", "full_evals", "partial_evals")


def asks_for_full(path: tuple[Action, ...]) -> bool:
    return bool(path) and path[-1] in ("FULL_EVAL", "CONTINUE_TO_FULL")


@dataclass(frozen=True)
class Contest:
    incumbent_id: str
    challenger: Strategy
    seen: int = 0
    counted: tuple[str, ...] = ()
    incumbent_counts: tuple[int, ...] = (0, 0, 0)
    challenger_counts: tuple[int, ...] = (0, 0, 0)

    def after(self, case: Case) -> "Contest":
        """A candidate counts when the two paths differ and its outcome is known."""
        if case.challenger_id != self.challenger.strategy_id:
            return self
        if case.path == case.shadow_path or case.outcome is None:
            return replace(self, seen=self.seen + 1)
        return replace(
            self,
            seen=self.seen + 1,
            counted=(*self.counted, case.candidate_id),
            incumbent_counts=_tally(self.incumbent_counts, case.path, case),
            challenger_counts=_tally(self.challenger_counts, case.shadow_path, case),
        )

    def result(self, generation: int, limit: int | None) -> Validation | None:
        """None while the contest goes on. The challenger needs lexicographically smaller counts."""
        if len(self.counted) >= DISAGREEMENTS:
            pairs = zip(CRITERIA, self.incumbent_counts, self.challenger_counts, strict=True)
            decided_by = next((name for name, ours, theirs in pairs if ours != theirs), "tie")
            adopted = self.challenger_counts < self.incumbent_counts
        elif limit is not None and self.seen >= limit:
            decided_by, adopted = "lapsed", False
        else:
            return None
        return Validation(
            generation=generation,
            incumbent_id=self.incumbent_id,
            challenger_id=self.challenger.strategy_id,
            adopted=adopted,
            decided_by=decided_by,
            incumbent_counts=self.incumbent_counts,
            challenger_counts=self.challenger_counts,
            candidate_ids=self.counted,
        )


def _tally(counts: tuple[int, ...], path: tuple[Action, ...], case: Case) -> tuple[int, ...]:
    full = asks_for_full(path)
    added = (case.outcome == "new_best" and not full, full, path.count("PARTIAL_EVAL"))
    return tuple(count + more for count, more in zip(counts, added, strict=True))
