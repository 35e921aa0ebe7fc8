"""Calling an evaluator's function, which may be plain, `async`, a generator, or both."""

from __future__ import annotations

import functools
from collections.abc import AsyncGenerator, Awaitable, Generator, Mapping
from typing import TYPE_CHECKING, Any

from .aggregates import NAMES, aggregate
from .reporting import as_number, report

if TYPE_CHECKING:
    import asyncio


def awaited(returned: Any) -> Any:
    """A coroutine's result, the items of an `async` generator, or anything else as it is."""
    if isinstance(returned, AsyncGenerator):
        returned = _listed(returned)
    return _loop().run_until_complete(returned) if isinstance(returned, Awaitable) else returned


def finished(returned: object, form: Mapping[str, Any]) -> object:
    """The result of a call. A generator's values are reported as steps, and are its score if it returns none.

    That score is made of what the generator itself yielded, which no reported or printed step can add to.
    """
    yielded = _Yielded(form)
    if isinstance(returned, AsyncGenerator):
        return awaited(yielded.follow_async(returned))
    return yielded.follow(returned) if isinstance(returned, Generator) else awaited(returned)


class _Yielded:
    def __init__(self, form: Mapping[str, Any]) -> None:
        self._form, self._key = form, form["objective"] or "score"
        self._values: list[float] = []

    def follow(self, steps: Generator[object, None, object]) -> object:
        try:
            while self._take(step := next(steps)):
                pass
        except StopIteration as end:
            return self._score() if end.value is None else end.value
        return step

    async def follow_async(self, steps: AsyncGenerator[object, None]) -> object:
        """In one task, which its context variables and timeouts belong to."""
        async for step in steps:
            if not self._take(step):
                return step
        return self._score()

    def _take(self, step: Any) -> bool:
        """Whether it is a step, and not a result that marks the program as failed."""
        if isinstance(step, Mapping):
            if not step.get("valid", True):
                return False
            step = next((step[name] for name in (self._key, "score", "combined_score") if name in step), step)
        self._values.append(as_number(step))
        report(self._values[-1])
        return True

    def _score(self) -> object:
        values, name = self._values, self._form["aggregate"]
        if not values:
            return None
        cases = self._form["steps"] == "cases"
        return {self._key: aggregate(name if name in NAMES else "mean", values) if cases else values[-1]}


async def _listed(items: AsyncGenerator[object, None]) -> list[object]:
    return [item async for item in items]


@functools.cache
def _loop() -> asyncio.AbstractEventLoop:
    """One for all calls, as clients and locks are bound to the loop that first used them."""
    import asyncio

    asyncio.set_event_loop(loop := asyncio.new_event_loop())
    return loop
