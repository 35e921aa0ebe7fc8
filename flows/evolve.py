"""A run: generations until a limit is reached."""

from prefect import flow

from flows.artifacts import publishing
from flows.generation import generation
from flows.pausing import pausable
from flows.server.internals import hasten_retries
from tasks.run.session import Session, session_of


@flow(flow_run_name="{run_id}", persist_result=False)
def evolve(run_id: str) -> None:
    """Evolve a program. This run was started outside Prefect; the deployment named resume continues it."""
    run_to_end(session_of(run_id))


def run_to_end(session: Session) -> None:
    """Inside a flow: take an open run to its end, or to a pause."""
    hasten_retries()
    with publishing(session), pausable(session, generation) as play:
        session.run(play)
