"""The Prefect options that the five tasks share: retries, no stored results, and how a pause ends them."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar, cast

from prefect import State, Task
from prefect.cache_policies import NO_CACHE
from prefect.states import Completed

from evoalloc_core.base.errors import Paused, TransientError

P = ParamSpec("P")
R = TypeVar("R")

RETRY_DELAYS: list[float] = [2, 10]
"""Seconds before each retry. A request to a model has had retries of its own by then."""


def _may_pass(_task: object, _task_run: object, state: State[Any]) -> bool:
    return isinstance(state.data, TransientError)


def generation_task(work: Callable[P, R]) -> Task[P, R]:
    """A retry finds what was paid for in the journal, so Prefect keeps no result. Tasks pass only ids."""

    @wraps(work)
    def until_paused(*arguments: P.args, **keywords: P.kwargs) -> R:
        try:
            return work(*arguments, **keywords)
        except Paused:  # any other ending would be logged as an error
            return cast(R, Completed(name="Paused"))

    return Task(
        until_paused,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(RETRY_DELAYS),
        retry_delay_seconds=RETRY_DELAYS,
        retry_condition_fn=_may_pass,
    )
