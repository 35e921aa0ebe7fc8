"""Calling an evaluator's function, which may be plain, `async`, a generator, or both."""

from __future__ import annotations

import functools
from collections.abc import AsyncGenerator, Awaitable, Generator, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from .aggregates import NAMES, aggregate
from .reporting import as_number, report

if TYPE_CHECKING:
    import asyncio


def awaited(returned: Any) -> Any:
    """A coroutine's result, an `async` generator as a plain one, or anything else as it is."""
    if isinstance(returned, AsyncGenerator):
        return _iterated(returned)
    return _loop().run_until_complete(returned) if isinstance(returned, Awaitable) else returned


def finished(returned: object, form: Mapping[str, Any]) -> object:
    """The result of a call. A generator's values are reported as steps, and are its score if it returns none.

    That score is made of what the generator itself yielded, which no reported or printed step can add to.
    """
    if not isinstance(steps := awaited(returned), Generator):
        return steps
    key, values = form["objective"] or "score", list[float]()
    while True:
        try:
            step = next(steps)
        except StopIteration as end:
            if end.value is not None or not values:
                return end.value
            name = form["aggregate"] if form["aggregate"] in NAMES else "mean"
            return {key: values[-1] if form["steps"] == "curve" else aggregate(name, values)}
        if isinstance(step, Mapping):
            if not step.get("valid", True):
                return step
            step = next((step[name] for name in (key, "score", "combined_score") if name in step), step)
        values.append(as_number(step))
        report(values[-1])


def _iterated(generator: AsyncGenerator[object, None]) -> Iterator[object]:
    try:
        while True:
            yield awaited(generator.__anext__())
    except StopAsyncIteration:
        return


@functools.cache
def _loop() -> asyncio.AbstractEventLoop:
    """One for all calls, as clients and locks are bound to the loop that first used them."""
    import asyncio

    asyncio.set_event_loop(loop := asyncio.new_event_loop())
    return loop
