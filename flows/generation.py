"""A generation: five tasks, each of which fans out inside itself."""

from prefect import flow

from flows.pausing import unless_paused
from tasks.allocate import allocate
from tasks.consolidate import consolidate
from tasks.evaluate import evaluate
from tasks.mutate import mutate
from tasks.screen import screen


@flow(flow_run_name="{run_id} generation {number}", persist_result=False)
def generation(run_id: str, number: int) -> None:
    """One generation of a search. To run a failed one again, retry the flow run that it belongs to."""
    proposed = unless_paused(mutate(run_id, number))
    passed = unless_paused(screen(run_id, number, proposed))
    opened = unless_paused(allocate(run_id, number, passed))
    known = unless_paused(evaluate(run_id, number, opened))
    unless_paused(consolidate(run_id, number, known))
