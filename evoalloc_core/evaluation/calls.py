"""The call of the evaluator that each unit of a plan stands for, and its key in the journal."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from evoalloc_core.base.journal import Journal, digest
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.evaluation.runner import Call, UnitResult
from evoalloc_core.evaluation.solver import Solver
from evoalloc_core.models.request import Ask
from evoalloc_core.problems.problem import Contract
from evoalloc_core.records.tables import Split
from evoalloc_core.settings.problem import SolverSettings

RESULTS = "evaluation/"
"""Starts the journal key of every result."""


def recorded_seconds(journal: Journal, without: Iterable[str] = ()) -> float:
    """The workers' time for the results in a journal, but for those of the candidates `without`."""
    others = tuple(f"{RESULTS}{name}/" for name in without)
    entries = ((key, entry) for key, entry in journal.entries().items() if key.startswith(RESULTS))
    results = (UnitResult(**entry) for key, entry in entries if not key.startswith(others))
    return sum(result.seconds + result.setup_seconds for result in results)


@dataclass(frozen=True)
class Calls:
    """Those of one program on one split."""

    candidate_id: str
    code: str
    split: Split
    plan: Plan
    contract: Contract
    solver: SolverSettings
    ask: Ask | None
    rival: str | None = None

    def of(self, unit: int) -> Call:
        repeat, index = divmod(unit, self.plan.instances)
        if self.plan.steps:
            return self._served(Call(self.split, index, repeat, steps=self.plan.size - 1), 0)
        instances = self.contract.holdout if self.split == "holdout" else self.contract.instances
        if self.plan.timing and self.contract.kind == "stages":
            stages = list[Call]()
            for stage in instances:
                stages.append(Call(self.split, index, repeat, stage, tuple(stages), rival=self.rival))
            return stages[-1]
        earlier = tuple(map(self.of, range(unit - index, unit))) if self.plan.staged else ()
        return self._served(
            Call(self.split, index, repeat, instances[index], earlier, rival=self.rival), index
        )

    def key(self, call: Call) -> str:
        key = RESULTS + self._place(call.index, call.repeat)
        return key if call.method == "evaluate" else f"{key}/{digest(repr(call.instance))[:12]}"

    def _served(self, call: Call, index: int) -> Call:
        if not (self.ask and self.solver.enabled):
            return call
        place = self._place(index, call.repeat)
        return replace(call, solve=Solver(self.solver, self.ask, self.candidate_id, place))

    def _place(self, index: int, repeat: int) -> str:
        return f"{self._program}/{index}/{repeat}"

    @cached_property
    def _program(self) -> str:
        return f"{self.candidate_id}/{digest(self.code)[:12]}/{self.split}"
