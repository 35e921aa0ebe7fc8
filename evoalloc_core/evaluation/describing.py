"""Asking an evaluator what it offers, and saying what to fix if it is unusable."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Protocol

from evoalloc_core.base.errors import BadInput
from evoalloc_core.evaluation.forkserver import ChildAnswer
from evoalloc_core.evaluation.runner import UnitResult
from evoalloc_core.problems.problem import Contract, Interpreter, Problem
from evoalloc_core.settings.evaluation import EvaluationSettings


class SeedProcess(Protocol):
    """An evaluator's process, with the seed as its program."""

    def ask(self, method: str, *arguments: object) -> ChildAnswer: ...

    def pass_gate(self) -> ChildAnswer: ...

    def failed(self, answer: ChildAnswer) -> UnitResult:
        """End the process, and say why it failed. The next question starts another."""


class Describer:
    def __init__(
        self, seed: SeedProcess, problem: Problem, settings: EvaluationSettings, form: Mapping[str, Any]
    ) -> None:
        self._seed, self._problem, self._settings, self._form = seed, problem, settings, form

    def describe(self) -> Contract:
        """Raises `BadInput` if the evaluator is unusable."""
        path = self._problem.folder / self._problem.evaluator
        if not path.is_file() and not self._settings.command:
            raise BadInput(f"There is no evaluator at {path}. Write one that defines evaluate(program_path).")
        kind = self._load_seed()
        self._query("check_aggregate")
        version, libraries = self._query("interpreter")
        interpreter = Interpreter(self._settings.python, version, tuple(libraries))
        return replace(self._contract(kind), interpreter=interpreter)

    def _load_seed(self) -> Any:
        """A seed that fails its gate may yet be mended, if the evaluator loads without the gate's files."""
        gate = self._seed.pass_gate() if self._settings.gate else None
        fault = self._seed.failed(gate).feedback if gate and gate.error is not None else None
        try:
            return self._query("load", self._form)
        except BadInput:
            if fault is None:
                raise
            raise BadInput(f"The seed fails evaluation.gate, which needs fixing.\n{fault}") from None

    def _contract(self, kind: str) -> Contract:
        if kind == "stages":
            return Contract("stages", tuple(self._query("instances")))
        if kind == "instances":
            return Contract("instances", tuple(self._query("instances")), tuple(self._query("holdout")))
        split = kind == "script" and self._settings.split_runs and not self._settings.progress
        return self._split() if split else Contract("single")

    def _split(self) -> Contract:
        """Try a ShinkaEvolve script on the seed, to see whether its repeated runs can be instances."""
        if (answer := self._seed.ask("split")).error is not None:  # the seed's own evaluation says why
            return Contract("single")
        runs, obstacle = answer.value
        if runs > 1:
            note = f"The evaluator's {runs} runs are instances: on the seed, their aggregate is their mean."
            return Contract("instances", tuple(range(runs)), note=note)
        return Contract("single", note=obstacle and f"The evaluator's runs stay one evaluation: {obstacle}.")

    def _query(self, method: str, *arguments: object) -> Any:
        """The value of a method that only a faulty evaluator can make fail."""
        if (answer := self._seed.ask(method, *arguments)).error is None:
            return answer.value
        cause = self._seed.failed(answer).feedback
        if re.search(r"(named|from) '(openevolve|shinka|skydiscover)\b", cause):
            cause += "\nOf a peer, only the result class and run_shinka_eval are served. Do without the rest."
        elif "ModuleNotFoundError" in cause:
            cause += (
                "\nInstall the module, or set evaluation.python to an environment that has it. If it lies "
                "beside the problem's folder or above it, grant its folder with sandbox.read."
            )
        step = "could not be loaded" if method in ("load", "check_aggregate") else f"failed in {method}()"
        raise BadInput(f"The evaluator {self._problem.evaluator} {step}, and needs fixing.\n{cause}")
