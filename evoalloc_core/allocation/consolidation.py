"""What an allocator takes from a generation's cases."""

from collections.abc import Sequence
from dataclasses import replace

from evoalloc_core.allocation import strategy
from evoalloc_core.allocation.allocator import Allocator, SelfEvolving
from evoalloc_core.allocation.cases import CaseSource
from evoalloc_core.allocation.experience import OUTCOMES_PER_REVISION, Refused, Revision
from evoalloc_core.allocation.memory import Memory
from evoalloc_core.allocation.warm_start import apply_warm_start
from evoalloc_core.records.tables import Case, Notice, Row


def learn(
    allocator: Allocator, memory: Memory, fresh: Sequence[Case], cases: CaseSource
) -> tuple[Memory, list[Row]]:
    """The memory after the `fresh` cases, which `cases` holds too, and the rows that record the change."""
    situation = allocator.situation
    if situation.settings.hide_explored:  # only the allocator's own history is masked
        cases, fresh = situation.history, situation.history.find([case.candidate_id for case in fresh])
    evaluated = [case for case in fresh if case.cause not in (None, "seed")]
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
    memory, revised = _revise(allocator, memory, cases)
    memory, drafted = strategy.challenge(allocator, memory, cases)
    return memory, [*decided, *revised, *drafted]


def _revise(allocator: SelfEvolving, memory: Memory, cases: CaseSource) -> tuple[Memory, list[Row]]:
    if memory.outcomes - memory.revised_at < OUTCOMES_PER_REVISION:
        return memory, []
    generation = allocator.situation.generation
    current = {experience.experience_id: experience for experience in memory.experiences}
    revision = Revision(current, memory.experiences_added, generation, cases)
    dropped: list[Row] = []
    for operation in allocator.revise_experiences(memory, cases):
        try:
            revision.apply(operation)
        except Refused as reason:
            text = f"An operation on the experiences was dropped: {reason}."
            dropped.append(Notice(generation=generation, kind="dropped_operation", text=text))
    memory = replace(
        memory,
        experiences=tuple(revision.experiences.values()),
        experiences_added=revision.added,
        revised_at=memory.outcomes,
    )
    return memory, [*revision.changed.values(), *dropped]
