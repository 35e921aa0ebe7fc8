"""A comparison: an ordinary run for each allocator and seed."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from prefect import flow

from evoalloc_core.analysis.compare.metrics import Comparison
from evoalloc_core.base.errors import Paused
from flows.artifacts import publish_once
from flows.evolve import evolve
from flows.pages import comparison_page
from flows.pausing import ending_with_its_runs
from tasks.run.session import session_of


@flow(flow_run_name="{name}", persist_result=False, validate_parameters=False)
def compare(
    name: str,
    run_ids: list[str],
    opening: Callable[[str], AbstractContextManager[object]],
    results: Callable[[], Comparison],
) -> None:
    """Compare allocators over seeds. Giving the same command again continues it."""
    with ending_with_its_runs("One of its runs was paused. The same command continues the comparison."):
        for run_id in run_ids:  # one at a time, so that no run slows another and distorts its times
            with opening(run_id):
                inbox = session_of(run_id).inbox
                evolve(run_id)
            if inbox.has_pause() and run_id != run_ids[-1]:  # it came too late to stop that run
                raise Paused
    publish_once(name, lambda: comparison_page(results()))
