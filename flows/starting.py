"""Running the flow `evolve` from a command or from Python, without making the search wait for Prefect.

In order: `spare_server`, opening the run, `go_ahead`, `report`. Only the last imports Prefect.
"""

from concurrent.futures import wait

from evoalloc_core.base.interrupts import unmasking_interrupts
from evoalloc_core.search.assembly import models_used
from flows.server.launcher import Spare, seems_configured
from tasks.run.session import Session

FIRST_REQUESTS = 0.5
"""The seconds for which a model's first requests have the interpreter to themselves."""


def go_ahead(session: Session) -> None:
    """Let the search run. Its listeners must be in place.

    A server of the user's own may be down or refuse us, so nothing is paid for until it has answered.
    """
    settings = session.search.settings
    models = models_used(settings)
    if (models or settings.proposers or settings.mutator) and seems_configured():
        return
    session.start_early()
    session.head_start.release()
    if session.head_start.search and models:
        wait([session.head_start.search], FIRST_REQUESTS)


def report(session: Session, spare: Spare | None) -> None:
    """Take the run to its end, as a flow. If it stops short before a temporary server is up, it has none."""
    with unmasking_interrupts():
        from flows.evolve import evolve
        from flows.server.connection import connected

    with connected(spare, unless=session.head_start.search):
        evolve(session.run_id)
