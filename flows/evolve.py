"""A run: generations until a limit is reached."""

from prefect import flow

from flows.generation import generation
from tasks.session import session_of


@flow(flow_run_name="{run_id}", persist_result=False)
def evolve(run_id: str) -> None:
    """Evolve a program."""
    session_of(run_id).run(generation)
