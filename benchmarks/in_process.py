"""Whole searches with no Prefect, store or sandbox, for benchmarks that need hundreds of them.

The core is the product's own, so the search is the one that `evoalloc run` makes with the same seed. Only
programs of the built-in mutator, or of a simulation, are run this way.
"""

import inspect
import os
import runpy
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from pathlib import Path
from types import CodeType, SimpleNamespace
from typing import Any, TypeVar

from stepping import GeneratorRunner

from evoalloc_core.base.journal import MemoryJournal, digest
from evoalloc_core.evaluation.results import interpret
from evoalloc_core.evaluation.runner import Call, Deliver, Runner, UnitResult
from evoalloc_core.problems.prepare import prepare
from evoalloc_core.problems.problem import Contract, Problem
from evoalloc_core.records.tables import Row
from evoalloc_core.search.assembly import assemble
from evoalloc_core.search.closing import Closing, close
from evoalloc_core.search.generation import Generation
from evoalloc_core.search.schedule import Schedule
from evoalloc_core.search.search import Search
from evoalloc_core.settings.layers import Layer
from evoalloc_core.settings.run import Settings

R = TypeVar("R")
REMEMBERED = 200_000
"""How many results of an evaluator a process keeps."""
CURVES = "EVOALLOC_CURVES"
"""This environment variable may name a folder, in which curves are kept from one benchmark to the next."""


@dataclass
class FunctionRunner:
    """A `Runner` for an evaluator that is a function of the program's text and the call."""

    contract: Contract
    evaluate: Callable[[str, Call], object]
    capacity: int = 1
    objective: str | None = None

    def describe(self) -> Contract:
        return self.contract

    def open(self, code: str) -> SimpleNamespace:
        return SimpleNamespace(step=partial(self._step, code), close=self.close)

    def _step(self, code: str, calls: Sequence[Call], deliver: Deliver) -> None:
        for call in calls:
            try:
                result = interpret(self.evaluate(code, call), objective=self.objective)
            except Exception as error:  # noqa: BLE001 - whatever a candidate raises is its result
                result = UnitResult("error", feedback=repr(error))
            deliver(call, result)
            if result.status != "ok":
                return

    def close(self) -> None:
        """There is no process to end."""


@dataclass(frozen=True)
class Finished:
    search: Search
    closing: Closing
    rows: list[Row]
    seconds: float

    def only(self, kind: type[R]) -> list[R]:
        return [row for row in self.rows if isinstance(row, kind)]


def search_in_process(
    problem: Problem,
    settings: Settings,
    runner: Runner,
    adjust: Callable[[Search], None] | None = None,
) -> Finished:
    """`adjust` may replace parts of the search before it starts."""
    began, rows = time.monotonic(), list[Row]()
    search = assemble(problem, settings, runner, runner.describe())
    if adjust:
        adjust(search)

    def commit(new: Sequence[Row], _checkpoint: object) -> None:
        rows.extend(new)

    def play(generation: Generation) -> None:
        generation.mutate()
        generation.screen()
        generation.allocate()
        generation.evaluate()
        generation.consolidate(lambda _: search.history, commit)

    Schedule(search, cache(lambda _: MemoryJournal()), commit).run(play)
    closing, last = close(search, MemoryJournal(), Closing())
    return Finished(search, closing, [*rows, *last], time.monotonic() - began)


def evolve_built_in(name: str, settings: dict[str, Any]) -> Finished:
    prepared = prepare(name, flags=[Layer("the benchmark", settings)])
    return search_in_process(prepared.problem, prepared.settings, built_in_runner(name))


def instance_count(name: str) -> int:
    return len(built_in_runner(name).contract.instances)


@cache
def evaluator_of(name: str) -> dict[str, Any]:
    """A built-in problem's evaluator. It is handed a program's text for a path, and `call` runs that text."""
    problem = prepare(name).problem
    evaluator = runpy.run_path(str(problem.folder / problem.evaluator))
    names: dict[str, Any] = (evaluator.get("evaluate_instance") or evaluator["evaluate"]).__globals__
    names["call"] = _call
    if "generate" in names:
        names["generate"] = cache(names["generate"])
    return names


@cache
def built_in_runner(name: str) -> FunctionRunner | GeneratorRunner:
    """The evaluator is deterministic, so its results are remembered from one search to the next."""
    problem, evaluator = prepare(name).problem, evaluator_of(name)
    evaluate = evaluator.get("evaluate_instance") or evaluator["evaluate"]
    if inspect.isgeneratorfunction(evaluate):
        version = digest((problem.folder / problem.evaluator).read_text())[:12]
        return GeneratorRunner(evaluate, Path(os.environ[CURVES], version) if CURVES in os.environ else None)
    if "instances" not in evaluator:
        whole = lru_cache(REMEMBERED)(evaluate)
        return FunctionRunner(Contract("single"), lambda code, _: whole(code))
    one = lru_cache(REMEMBERED)(lambda code, items: evaluate(code, dict(items)))
    contract = Contract("instances", tuple(evaluator["instances"]()), tuple(evaluator["holdout"]()))
    return FunctionRunner(contract, lambda code, call: one(code, tuple(call.instance.items())))


def _call(code: str, function: str, *arguments: object) -> object:
    namespace: dict[str, Any] = {"__name__": "candidate"}
    exec(_compiled(code), namespace)
    return namespace[function](*arguments)


@lru_cache(maxsize=64)
def _compiled(code: str) -> CodeType:
    return compile(code, "initial.py", "exec")
