"""The Prefect options that the five tasks share: retries, and no stored results."""

from typing import Any

from prefect import State, task
from prefect.cache_policies import NO_CACHE

from evoalloc_core.base.errors import TransientError

RETRY_DELAYS: list[float] = [2, 10]
"""Seconds before each retry. A request to a model has had retries of its own by then."""


def _may_pass(_task: object, _task_run: object, state: State[Any]) -> bool:
    return isinstance(state.data, TransientError)


generation_task = task(
    cache_policy=NO_CACHE,
    persist_result=False,
    retries=len(RETRY_DELAYS),
    retry_delay_seconds=RETRY_DELAYS,
    retry_condition_fn=_may_pass,
)
"""A retry finds what was paid for in the journal, so Prefect keeps no result. Tasks pass only ids."""
