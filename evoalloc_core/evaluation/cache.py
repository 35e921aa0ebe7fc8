"""The evaluation cache: a result is looked for in the journal, and put there the moment it arrives."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count, takewhile

from evoalloc_core.base.errors import EvoAllocError
from evoalloc_core.base.journal import Journal, digest
from evoalloc_core.budget.meter import LimitReached, Meter
from evoalloc_core.evaluation.runner import Call, UnitResult
from evoalloc_core.evaluation.solver import Solver
from evoalloc_core.evaluation.trial import Measure
from evoalloc_core.evaluation.workers import Workers
from evoalloc_core.models.request import Ask
from evoalloc_core.problems.problem import Contract
from evoalloc_core.records.tables import Split
from evoalloc_core.settings.problem import SolverSettings

RESULTS = "evaluation/"
"""Starts the journal key of every result."""


@dataclass(frozen=True)
class Steps:
    """The `Measure` of an open evaluation."""

    measure: Measure
    pause: Callable[[], None]
    """Gives its worker up until the next step, if its process can stay open."""

    def __call__(self, units: Sequence[int]) -> Sequence[UnitResult]:
        return self.measure(units)


@dataclass
class EvaluationCache:
    """Evaluates what the journal has no result for, so that nothing is paid for twice."""

    workers: Workers
    contract: Contract
    meter: Meter
    solver: SolverSettings = field(default_factory=SolverSettings)
    spread: bool = True
    calls_made: int = 0
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @contextmanager
    def open(
        self,
        journal: Journal,
        candidate_id: str,
        code: str,
        *,
        split: Split = "search",
        limited: bool = True,
        ask: Ask | None = None,
        rank: int = 0,
    ) -> Iterator[Steps]:
        """One evaluation of a program. Each call of what it gives is a step of it, in the same process.

        If `limited`, a step ends early at the limit on time. `ask` serves the solver, whose requests always
        heed the limits. The lowest `rank` gets a worker first.
        """
        instances = self.contract.holdout if split == "holdout" else self.contract.instances
        staged, check = self.contract.kind == "stages", partial(self._check, limited)
        program = f"{candidate_id}/{digest(code)[:12]}/{split}"
        # Spread calls may run on past a failure, which must cost no tokens.
        spread = self.spread and not staged and not self.solver.enabled

        def key(call: Call) -> str:
            return f"{RESULTS}{program}/{call.index}/{call.repeat}"

        def call_of(unit: int) -> Call:
            repeat, index = divmod(unit, len(instances))
            earlier = tuple(map(call_of, range(unit - index, unit))) if staged else ()
            call = Call(split, index, repeat, instances[index], earlier)
            if ask and self.solver.enabled:
                return replace(
                    call, solve=Solver(self.solver, ask, candidate_id, f"{program}/{index}/{repeat}")
                )
            return call

        def measure(units: Sequence[int]) -> list[UnitResult]:
            calls = list(map(call_of, units))
            stored = _until_failure(journal, map(key, calls))
            missing = [call for call, result in zip(calls, stored, strict=False) if result is None]
            to_come = count(len(missing) - 1, -1)

            def deliver(call: Call, result: UnitResult) -> None:
                journal.put(key(call), vars(result))
                with self._lock:
                    self.calls_made += 1
                if next(to_come):
                    check()

            try:
                if missing:
                    self.workers.step(claim, missing, deliver, check, spread=spread)
            except LimitReached as limit:
                if not limited and split == "search":
                    raise EvoAllocError(
                        f"The solver reached `{limit}` before the seed had a score. Raise that limit."
                    ) from None
            return list(filter(None, takewhile(bool, _until_failure(journal, map(key, calls)))))

        with self.workers.open(code, rank, staged=staged) as claim:
            yield Steps(measure, partial(self.workers.pause, claim))

    def _check(self, limited: bool) -> None:
        try:
            self.meter.check(spends_tokens=False)
        except LimitReached:
            if limited:
                raise


def _until_failure(journal: Journal, keys: Iterable[str]) -> Iterator[UnitResult | None]:
    """The journal's results, with None for each that it lacks, up to and including its first failure."""
    for found in map(journal.get, keys):
        yield UnitResult(**found) if found else None
        if found and found["status"] != "ok":
            return
