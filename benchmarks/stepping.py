"""Follows a generator evaluator step by step in this process, and can keep what it gave on disk."""

import json
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import islice
from pathlib import Path

from evoalloc_core.base.journal import digest
from evoalloc_core.evaluation.results import interpret
from evoalloc_core.evaluation.runner import Call, Deliver, UnitResult
from evoalloc_core.problems.problem import Contract


@dataclass
class GeneratorRunner:
    """A `Runner` for a deterministic generator, which is given a program's text and returns its result.

    No step of a program is run twice unless a later one is needed. Each is charged the processor time that it
    first took.
    """

    evaluate: Callable[[str], Generator[float, None, object]]
    folder: Path | None = None
    """Where results are kept for other processes, in a file for each program."""
    contract: Contract = field(default_factory=lambda: Contract("single"))
    capacity: int = 1
    _known: dict[str, list[UnitResult]] = field(default_factory=dict)

    def describe(self) -> Contract:
        return self.contract

    def open(self, code: str) -> "Followed":
        return Followed(self.results(code))

    def close(self) -> None:
        """There is no process to end."""

    def results(self, code: str) -> Generator[UnitResult, None, None]:
        """Each step, and then the result, which is `ended`."""
        path = self.folder and self.folder / f"{digest(code)}.json"
        stored = json.loads(path.read_text()) if path and path.exists() else ()
        known = list(self._known.get(code) or (UnitResult(**each) for each in stored))
        yield from known
        if known and known[-1].ended:
            return
        try:
            for result in islice(self._run(code), len(known), None):
                known.append(result)
                yield result
        finally:
            self._known[code] = known
            if path:
                path.parent.mkdir(parents=True, exist_ok=True)
                draft = path.with_suffix(f".{time.time_ns()}")
                draft.write_text(json.dumps(list(map(asdict, known))))
                draft.replace(path)

    def _run(self, code: str) -> Iterator[UnitResult]:
        steps, result = self.evaluate(code), UnitResult("ok")
        while not result.ended:
            began = time.thread_time()
            try:
                result = UnitResult("ok", next(steps))
            except StopIteration as stop:
                result = replace(interpret(stop.value), ended=True)
            except Exception as error:  # noqa: BLE001 - whatever a candidate raises is its result
                result = UnitResult("error", feedback=repr(error), ended=True)
            yield replace(result, seconds=time.thread_time() - began)


class Followed:
    """An `OpenEvaluation` that answers calls as `LocalEvaluation` does."""

    def __init__(self, results: Generator[UnitResult, None, None]) -> None:
        self._results, self._taken = results, 0

    def step(self, calls: Sequence[Call], deliver: Deliver) -> None:
        for call in calls:
            deliver(call, result := self._follow(call))
            if result.is_last:
                return

    def close(self) -> None:
        self._results.close()

    def _follow(self, call: Call) -> UnitResult:
        repeated = list(islice(self._results, call.index - self._taken))
        self._taken = call.index + 1
        new = list(islice(self._results, 1 if call.index < call.steps else None))
        return replace(
            (new or repeated)[-1],
            seconds=sum(each.seconds for each in new),
            setup_seconds=sum(each.seconds for each in repeated),
            steps=() if call.steps else [(each.score, each.seconds) for each in new[:-1]],
        )
