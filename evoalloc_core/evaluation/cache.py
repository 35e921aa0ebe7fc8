"""The evaluation cache: a result is looked for in the journal, and put there the moment it arrives."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count, takewhile
from typing import Any

from evoalloc_core.base.errors import EvoAllocError
from evoalloc_core.base.journal import Journal
from evoalloc_core.budget.meter import LimitReached, Meter
from evoalloc_core.evaluation.aggregating import Aggregating
from evoalloc_core.evaluation.calls import Calls
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.evaluation.ratios import anchored
from evoalloc_core.evaluation.runner import Call, UnitResult
from evoalloc_core.evaluation.trial import Measure
from evoalloc_core.evaluation.workers import Workers
from evoalloc_core.models.request import Ask
from evoalloc_core.problems.problem import Contract
from evoalloc_core.records.tables import Case, Split
from evoalloc_core.settings.evaluation import EvaluationSettings
from evoalloc_core.settings.problem import SolverSettings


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
    settings: EvaluationSettings = field(default_factory=EvaluationSettings)
    calls_made: int = 0
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @contextmanager
    def open(
        self,
        journal: Journal,
        candidate_id: str,
        code: str,
        plan: Plan,
        *,
        split: Split = "search",
        limited: bool = True,
        closed: bool = False,
        ask: Ask | None = None,
        rank: int = 0,
        best: Case | None = None,
        rival: str | None = None,
    ) -> Iterator[Steps]:
        """One evaluation of a program. Each call of what it gives is a step of it, in the same process.

        If `limited`, a step ends early at the limit on time, or on money if workers have a price.
        If `closed`, it ends where the journal's results do.
        `ask` serves the solver, whose requests always heed the limits. The lowest `rank` gets a worker first.
        `best` is what the program is compared with. Under a timed plan, it takes turns with the text `rival`,
        and scores are on the scale of any `best`.
        """
        made = Calls(candidate_id, code, split, plan, self.contract, self.solver, ask, rival)
        builds_up = plan.staged or plan.timing or bool(self.settings.gate)
        # Spread calls may run on past a failure, which must cost no tokens.
        spreads = self.settings.spread and not builds_up and not self.solver.enabled

        def recorded(calls: Sequence[Call]) -> list[UnitResult]:
            return list(filter(None, takewhile(bool, _until_last(journal, map(made.key, calls)))))

        def results_of(calls: Sequence[Call], check: Callable[[], None]) -> list[UnitResult]:
            stored = _until_last(journal, map(made.key, calls))
            missing = [call for call, result in zip(calls, stored, strict=False) if result is None]
            to_come = count(len(missing) - 1, -1)

            def deliver(call: Call, result: UnitResult) -> None:
                journal.put(made.key(call), vars(result))
                self.meter.charge_worker(result.seconds + result.setup_seconds)
                with self._lock:
                    self.calls_made += 1
                if next(to_come):
                    check()

            try:
                if missing:
                    spread = spreads and missing[0].method == "evaluate"
                    self.workers.step(claim, missing, deliver, check, spread)
            except LimitReached as limit:
                if not limited and split == "search":
                    raise EvoAllocError(
                        f"The solver reached `{limit}` before the seed had a score. Raise that limit."
                    ) from None
            return recorded(calls)

        def measure(units: Sequence[int]) -> list[UnitResult]:
            calls = list(map(made.of, units))
            results = recorded(calls) if closed else results_of(calls, partial(self._check, limited))
            if not (plan.timing and best):
                return results
            return list(map(anchored, results, (best.unit_scores[unit % plan.size] for unit in units)))

        def ask_function(unit: int, request: Mapping[str, Any]) -> UnitResult:
            call = replace(made.of(unit), instance=request, method="aggregate", solve=None)
            return results_of([call], lambda: None)[0]

        with self.workers.open(code, rank, staged=builds_up) as claim:
            scored = Aggregating(measure, ask_function, plan.size, self.settings.objective, best)
            yield Steps(scored if plan.by_function else measure, partial(self.workers.pause, claim))

    def _check(self, limited: bool) -> None:
        try:
            self.meter.check(spends_tokens=False)
        except LimitReached:
            if limited:
                raise


def _until_last(journal: Journal, keys: Iterable[str]) -> Iterator[UnitResult | None]:
    """The journal's results, with None for each that it lacks, up to a failure or an early end."""
    for found in map(journal.get, keys):
        yield (result := UnitResult(**found) if found else None)
        if result and result.is_last:
            return
