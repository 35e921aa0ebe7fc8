"""Asking a run to pause. Little is imported, so that the request is in before much more is spent."""

import time

from evoalloc_core.base.errors import BadInput
from storage.inbox import Inbox
from storage.store import Store


def pause(store: Store, name: str, *, wait: bool = False) -> str:
    """Pause the run of this name, or the one that a comparison of this name is at. Says what happens next.

    With `wait`, it returns once the run has stopped.
    """
    run_id = name if store.exists(name) else _running_member(store, name)
    store.require(run_id)
    inbox, running = Inbox(store.run_folder(run_id)), store.is_running(run_id)
    resume = store.command("resume", run_id)
    sequel = f"{resume if run_id == name else 'The same `evoalloc compare`'} continues it."
    if inbox.has_pause() and not running:
        return f"Run {run_id} is paused already. {sequel}"
    inbox.post("pause")  # again if need be: a resume that has just begun lifts the earlier one
    if not running:
        return f"Run {run_id} is not running. No schedule will continue it until you do, with {resume}."
    if wait:
        await_stop(store, run_id)
        return f"Run {run_id} has stopped. {sequel}"
    return f"Run {run_id} starts nothing more, and stops once what is in flight is stored. {sequel}"


def await_stop(store: Store, run_id: str) -> None:
    """Wait while the run is told to pause, but still has work in flight."""
    while store.is_running(run_id) and Inbox(store.run_folder(run_id)).has_pause():
        time.sleep(0.1)


def _running_member(store: Store, comparison: str) -> str:
    """Or else the name as it is, if it is no comparison's."""
    members = [run_id for run_id in store.run_ids() if run_id.startswith(f"{comparison}.")]
    running = next(filter(store.is_running, members), None)
    if members and not running:
        raise BadInput(
            f"Nothing is paused, as no run of the comparison {comparison} is going. "
            "If it is between two runs, try again in a moment."
        )
    return running or comparison
