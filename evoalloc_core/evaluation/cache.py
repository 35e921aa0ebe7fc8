"""Evaluations that are paid for once: a result is looked for in the journal, and put there as it arrives."""

import hashlib
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count

from evoalloc_core.base.errors import EvoAllocError
from evoalloc_core.base.journal import Journal
from evoalloc_core.budget.meter import LimitReached, Meter
from evoalloc_core.evaluation.runner import Call, UnitResult
from evoalloc_core.evaluation.solver import Solver
from evoalloc_core.evaluation.workers import Workers
from evoalloc_core.models.request import Ask
from evoalloc_core.problems.problem import Contract
from evoalloc_core.records.tables import Split
from evoalloc_core.settings.solver import SolverSettings

RESULTS = "evaluation/"
"""Starts the journal key of every result."""


@dataclass
class EvaluationCache:
    workers: Workers
    contract: Contract
    meter: Meter
    solver: SolverSettings = field(default_factory=SolverSettings)
    spread: bool = True
    calls_made: int = 0
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def measure(
        self,
        journal: Journal,
        candidate_id: str,
        code: str,
        units: Sequence[int],
        *,
        split: Split = "search",
        limited: bool = True,
        ask: Ask | None = None,
        rank: int = 0,
    ) -> list[UnitResult]:
        """The units' results in order, ending early at a failure or, if `limited`, at a limit.

        `ask` serves the solver, whose requests heed the limits even if the evaluation is not `limited`.
        The lowest `rank` gets a worker first.
        """
        instances = self.contract.holdout if split == "holdout" else self.contract.instances
        places = (divmod(unit, len(instances)) for unit in units)
        calls = [Call(split, index, repeat, instances[index]) for repeat, index in places]

        # A resume with other settings may put another program in the same slot.
        digest = hashlib.sha256(code.encode(errors="replace")).hexdigest()[:12]

        def place(call: Call) -> str:
            return f"{candidate_id}/{digest}/{call.split}/{call.index}/{call.repeat}"

        def key(call: Call) -> str:
            return f"{RESULTS}{place(call)}"

        if ask and self.solver.enabled:
            calls = [replace(c, solve=Solver(self.solver, ask, candidate_id, place(c))) for c in calls]

        missing = _missing(journal, calls, key)
        to_come, check = count(len(missing) - 1, -1), partial(self._check, limited)

        def deliver(call: Call, result: UnitResult) -> None:
            journal.put(key(call), vars(result))
            with self._lock:
                self.calls_made += 1
            if next(to_come):
                check()

        if missing:
            if staged := self.contract.kind == "stages":
                before = journal.get(key(replace(missing[0], index=missing[0].index - 1)))
                missing[0] = replace(missing[0], earlier=before["metrics"] if before else {})
            # Spread calls may run on past a failure, which must cost no tokens.
            spread = self.spread and not staged and not self.solver.enabled
            try:
                self.workers.run(code, missing, deliver, rank=rank, spread=spread, check=check)
            except LimitReached as limit:
                if not limited and split == "search":
                    raise EvoAllocError(
                        f"The solver reached `{limit}` before the seed had a score. Raise that limit."
                    ) from None
        return _known(journal, map(key, calls))

    def _check(self, limited: bool) -> None:
        try:
            self.meter.check(spends_tokens=False)
        except LimitReached:
            if limited:
                raise


def _missing(journal: Journal, calls: Sequence[Call], key: Callable[[Call], str]) -> list[Call]:
    """The calls that the journal has no result for, up to the first failure that it has."""
    missing = []
    for call in calls:
        if (found := journal.get(key(call))) is None:
            missing.append(call)
        elif found["status"] != "ok":
            break
    return missing


def _known(journal: Journal, keys: Iterable[str]) -> list[UnitResult]:
    """The journal's results, up to the first that is missing or is a failure."""
    results: list[UnitResult] = []
    for key in keys:
        if (found := journal.get(key)) is None:
            break
        results.append(UnitResult(**found))
        if results[-1].status != "ok":
            break
    return results
