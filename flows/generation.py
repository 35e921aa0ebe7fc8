"""A generation: five tasks, each of which fans out inside itself."""

from prefect import flow

from tasks.allocate import allocate
from tasks.consolidate import consolidate
from tasks.evaluate import evaluate
from tasks.mutate import mutate
from tasks.screen import screen


@flow(flow_run_name="{run_id} generation {number}", persist_result=False)
def generation(run_id: str, number: int) -> None:
    """One generation of a search. To run a failed one again, retry the flow run that it belongs to."""
    proposed = mutate(run_id, number)
    passed = screen(run_id, number, proposed)
    opened = allocate(run_id, number, passed)
    known = evaluate(run_id, number, opened)
    consolidate(run_id, number, known)
