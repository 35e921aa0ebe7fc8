"""What an allocator takes from a generation's cases."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from evoalloc_core.allocation import strategy
from evoalloc_core.allocation.allocator import Allocator, Draft, Postponed, SelfEvolving
from evoalloc_core.allocation.cases import CaseSource
from evoalloc_core.allocation.experience import OUTCOMES_PER_REVISION, Operation, Refused, Revision
from evoalloc_core.allocation.memory import Memory
from evoalloc_core.allocation.warm_start import apply_warm_start
from evoalloc_core.records.tables import Case, Notice, Row


@dataclass(frozen=True)
class Revised:
    """What an allocator would change in its memory. The counts are of the outcomes that it had seen."""

    operations: Sequence[Operation] = ()
    revised_at: int = 0
    draft: Draft | None = None
    reflected_at: int = 0


def revise_aside(allocator: SelfEvolving) -> Revised:
    """The more overdue of the two revisions, from what was known when its generation began."""
    situation, memory = allocator.situation, allocator.situation.memory
    if not situation.settings.evolve:
        return Revised()
    revisions = (memory.outcomes - memory.revised_at) / OUTCOMES_PER_REVISION
    reflections = (memory.outcomes - memory.reflected_at) / strategy.OUTCOMES_PER_REFLECTION
    reflects = strategy.reflection_due(allocator, memory) and reflections > revisions
    return (_reflect if reflects else _revise)(allocator, memory, situation.history)


def learn(
    allocator: Allocator,
    memory: Memory,
    fresh: Sequence[Case],
    cases: CaseSource,
    revised: Revised | None = None,
) -> tuple[Memory, list[Row]]:
    """The memory after the `fresh` cases, which `cases` holds too, and the rows that record the change.

    `revised` is from `revise_aside`. Without it, the allocator is asked now for whatever is due.
    """
    situation = allocator.situation
    if situation.settings.hide_explored:  # only the allocator's own history is masked
        cases, fresh = situation.history, situation.history.find([case.candidate_id for case in fresh])
    evaluated = [case for case in fresh if case.cause not in (None, "seed", "added")]
    memory = replace(
        memory,
        outcomes=memory.outcomes + len(evaluated),
        new_bests=memory.new_bests + sum(case.outcome == "new_best" for case in evaluated),
    )
    if not isinstance(allocator, SelfEvolving):
        return memory, []
    if memory.warm_start:
        return apply_warm_start(situation, memory, memory.warm_start)
    if memory.strategy is None:
        return strategy.start(allocator, memory)
    if not situation.settings.evolve:
        return memory, []
    memory, decided = strategy.score_contest(allocator, memory, fresh)
    memory, changed = _apply(allocator, memory, revised or _revise(allocator, memory, cases))
    revised = revised or _reflect(allocator, memory, cases)
    memory = replace(memory, reflected_at=max(memory.reflected_at, revised.reflected_at))
    memory, drafted = strategy.challenge(allocator, memory, revised.draft)
    return memory, [*decided, *changed, *drafted]


def _revise(allocator: SelfEvolving, memory: Memory, cases: CaseSource) -> Revised:
    if memory.outcomes - memory.revised_at >= OUTCOMES_PER_REVISION and allocator.may_revise():
        with suppress(Postponed):
            return Revised(allocator.revise_experiences(memory, cases), memory.outcomes)
    return Revised()


def _reflect(allocator: SelfEvolving, memory: Memory, cases: CaseSource) -> Revised:
    if strategy.reflection_due(allocator, memory) and allocator.may_revise():
        with suppress(Postponed):
            return Revised(draft=allocator.reflect(memory, cases), reflected_at=memory.outcomes)
    return Revised()


def _apply(allocator: SelfEvolving, memory: Memory, revised: Revised) -> tuple[Memory, list[Row]]:
    """Carry out the operations on the experiences."""
    generation = allocator.situation.generation
    current = {experience.experience_id: experience for experience in memory.experiences}
    revision = Revision(current, memory.experiences_added, generation, allocator.situation.history)
    dropped: list[Row] = []
    for operation in revised.operations:
        try:
            revision.apply(operation)
        except Refused as reason:
            text = f"An operation on the experiences was dropped: {reason}."
            dropped.append(Notice(generation=generation, kind="dropped_operation", text=text))
    memory = replace(
        memory,
        experiences=tuple(revision.experiences.values()),
        experiences_added=revision.added,
        revised_at=max(memory.revised_at, revised.revised_at),
    )
    return memory, [*revision.changed.values(), *dropped]
