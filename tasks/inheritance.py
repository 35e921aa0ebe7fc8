"""What a new run takes over from an earlier one."""

from dataclasses import replace

from evoalloc_core.errors import BadInput
from evoalloc_core.problems.problem import Problem
from evoalloc_core.programs import blocks
from storage.query import select
from storage.store import Store

INHERITED_SEEDS = 4
_BEST_PROGRAMS = f"""
    select arg_min(c.code, (c.generation, c.slot))
    from episodes e join candidates c using (run_id, candidate_id) join runs r using (run_id)
    where e.score is not null
    group by e.score, r.direction
    order by bool_or(c.candidate_id = r.best_id) desc, if(r.direction = 'maximize', -e.score, e.score)
    limit {INHERITED_SEEDS}
"""


def with_seeds_from(store: Store, run_id: str, problem: Problem) -> Problem:
    """The problem with that run's best programs as further seeds, inside today's frozen code."""
    store.require(run_id)
    programs = [code for (code,) in select(store, _BEST_PROGRAMS, run_id=run_id).rows]
    if not programs:
        raise BadInput(f"Run {run_id} has no program with a score. Leave out --seed-from.")
    frame = problem.seeds[0]
    theirs, ours = len(blocks.editable(programs[0])), len(blocks.editable(frame))
    if theirs != ours:
        raise BadInput(
            f"The programs of run {run_id} have {theirs} evolve blocks, and this seed has {ours}. "
            f"Merge `evoalloc best {run_id}` into the seed by hand instead."
        )
    inherited = (blocks.splice(frame, blocks.bodies(code)) for code in programs)
    return replace(problem, seeds=tuple(dict.fromkeys((*problem.seeds, *inherited))))
