"""Evaluations that are paid for once: a result is looked for in the journal, and put there as it arrives."""

import hashlib
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from evoalloc_core.evaluation.runner import Call, Contract, Result, Runner, Split
from evoalloc_core.journal import Journal
from evoalloc_core.meter import LimitReached, Meter


@dataclass
class Bench:
    runner: Runner
    contract: Contract
    meter: Meter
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
    ) -> list[Result]:
        """The units' results in order, ending early at a failure or, if `limited`, at a limit."""
        instances = self.contract.holdout if split == "holdout" else self.contract.instances
        places = (divmod(unit, len(instances)) for unit in units)
        calls = [Call(split, index, repeat, instances[index]) for repeat, index in places]

        # A resume with other settings may put another program in the same slot.
        digest = hashlib.sha256(code.encode(errors="replace")).hexdigest()[:12]

        def key(call: Call) -> str:
            return f"evaluation/{candidate_id}/{digest}/{call.split}/{call.index}/{call.repeat}"

        results: list[Result] = []
        for call in calls:
            if (found := journal.get(key(call))) is None:
                break
            results.append(Result(**found))
            if results[-1].status != "ok":
                return results

        def check() -> None:
            try:
                self.meter.check(spends_tokens=False)
            except LimitReached:
                if limited:
                    raise

        def deliver(call: Call, result: Result) -> None:
            journal.put(key(call), vars(result))
            results.append(result)
            with self._lock:
                self.calls_made += 1
            if len(results) < len(calls):
                check()

        if missing := calls[len(results) :]:
            if self.contract.kind == "stages":
                before = journal.get(key(replace(missing[0], index=missing[0].index - 1)))
                missing[0] = replace(missing[0], earlier=before["metrics"] if before else {})
            with suppress(LimitReached):
                check()
                self.runner.run(code, missing, deliver)
        return results
