"""Runs evaluators on this machine, on a pool of fork servers."""

import re
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from evoalloc_core.base.errors import BadInput, EvoAllocError, Interrupted
from evoalloc_core.evaluation.containment import Containment
from evoalloc_core.evaluation.forkserver import ChildAnswer, ForkServer, ServerLost, scratch_trouble
from evoalloc_core.evaluation.results import failure, interpret, interpret_stage
from evoalloc_core.evaluation.runner import Call, Deliver, UnitResult
from evoalloc_core.problems.problem import SHINKA, Contract, Problem
from evoalloc_core.settings.evaluation import EvaluationSettings

LOAD_SECONDS = 10.0
"""The least time allowed for importing the evaluator, however short the deadline of a call."""
FULL_DISK_BYTES = 16 * 2**20
_FORM = {"command", "instances", "arguments", "stages", "objective"}
"""The settings that tell a child how to call the evaluator."""


class LocalRunner:
    """A `Runner` that gives each run a forked process and a clean copy of the problem."""

    def __init__(
        self,
        problem: Problem,
        settings: EvaluationSettings,
        workers: int,
        containment: Containment | None = None,
    ) -> None:
        self._containment = containment or Containment()
        self._problem = problem
        self._settings = settings
        self.capacity = workers
        self._form = {"style": problem.style} | settings.model_dump(mode="json", include=_FORM)
        self._load_seconds = max(settings.timeout, LOAD_SECONDS)
        self._changed = threading.Condition()
        self._servers: set[ForkServer] = set()
        self._idle: list[ForkServer] = []
        self._closed = False

    def describe(self) -> Contract:
        path = self._problem.folder / self._problem.evaluator
        if not path.is_file() and not self._settings.command:
            raise BadInput(f"There is no evaluator at {path}. Write one that defines evaluate(program_path).")
        with self._server() as server:
            server.open(self._problem.seeds[0])
            contract = Contract("single")
            kind = self._learn(server, "load", self._form)
            if kind == "stages":
                contract = Contract("stages", tuple(self._learn(server, "instances")))
            elif kind == "script" and self._settings.split_runs:
                contract = self._split(server)
            elif kind == "instances":
                instances, holdout = self._learn(server, "instances"), self._learn(server, "holdout")
                contract = Contract("instances", tuple(instances), tuple(holdout))
            server.end()
        return contract

    def run(self, code: str, calls: Sequence[Call], deliver: Deliver) -> None:
        pending = deque(calls)
        # Anything may kill a server once. One that dies twice under the same program was killed by it.
        for last_try in (False, True):
            with self._server() as server:
                try:
                    self._run(server, code, pending, deliver)
                    return
                except ServerLost:
                    running = server.child is not None
                    self._discard(server)
                    if self._closed or (last_try and not running):
                        raise
            if not pending:
                return
        deliver(pending[0], failure("error", "The program killed the process that supervises it.", 0.0))

    def close(self) -> None:
        with self._changed:
            self._closed = True
            servers = list(self._servers)
            self._changed.notify_all()
        for server in servers:
            self._discard(server)

    def _run(self, server: ForkServer, code: str, pending: deque[Call], deliver: Deliver) -> None:
        if not pending:
            return
        server.open(code)
        answer = server.ask("load", self._form, timeout=self._load_seconds)
        stages = (
            server.ask("instances", timeout=self._load_seconds).value if answer.value == "stages" else None
        )
        result = None
        while answer.error is None and pending:
            call = pending[0]
            answer = server.ask("evaluate", call.instance, timeout=self._settings.timeout, solve=call.solve)
            if answer.error is None:
                if stages:
                    last = call.instance == stages[-1]
                    result = interpret_stage(
                        answer.value, answer.seconds, self._settings.objective, call.earlier, last=last
                    )
                else:
                    result = interpret(answer.value, answer.seconds, self._settings.objective)
                if result.status != "ok":
                    break
                deliver(pending.popleft(), replace(result, isolated=answer.isolated))
                if stages and pending:
                    pending[0] = replace(pending[0], earlier=result.metrics)
        if not pending:
            server.end()
            return
        failed = self._conclude(server, answer, result)
        feedback = self._containment.explain(failed.feedback)
        deliver(pending[0], replace(failed, feedback=feedback, isolated=answer.isolated))

    def _conclude(
        self, server: ForkServer, answer: ChildAnswer, judged: UnitResult | None = None
    ) -> UnitResult:
        """End a child that failed, and make sure that the fault was its own."""
        remains = server.end()
        if remains.free_bytes < FULL_DISK_BYTES:
            raise scratch_trouble("the disk is full")
        if answer.error is None:
            assert judged is not None
            return judged
        # A ShinkaEvolve script often prints its private metrics, and feedback goes into prompts.
        output = "" if self._problem.style == SHINKA else remains.output
        return failure("timeout" if answer.timed_out else "error", answer.error, answer.seconds, output)

    def _split(self, server: ForkServer) -> Contract:
        """Try a script on the seed, to see whether its repeated runs can be instances."""
        answer = server.ask("split", timeout=self._load_seconds)
        if answer.error is not None:  # the seed's own evaluation says why
            return Contract("single")
        runs, obstacle = answer.value
        if runs > 1:
            note = f"The evaluator's {runs} runs are instances: on the seed, their aggregate is their mean."
            return Contract("instances", tuple(range(runs)), note=note)
        return Contract("single", note=obstacle and f"The evaluator's runs stay one evaluation: {obstacle}.")

    def _learn(self, server: ForkServer, method: str, *arguments: object) -> Any:
        answer = server.ask(method, *arguments, timeout=self._load_seconds)
        if answer.error is None:
            return answer.value
        cause = self._containment.explain(self._conclude(server, answer).feedback)
        if re.search(r"(named|from) '(openevolve|shinka|skydiscover)\b", cause):
            cause += "\nOf a peer, only the result class and run_shinka_eval are served. Do without the rest."
        elif "ModuleNotFoundError" in cause:
            cause += "\nInstall the module, or set evaluation.python to an environment that has it."
        step = "could not be loaded" if method == "load" else f"failed in {method}()"
        raise BadInput(f"The evaluator {self._problem.evaluator} {step}, and needs fixing.\n{cause}")

    @contextmanager
    def _server(self) -> Iterator[ForkServer]:
        """Borrow a server. After an exception its state is unknown, so it is stopped, and its child too."""
        server = self._acquire()
        try:
            yield server
        except BaseException as error:
            self._discard(server)
            if self._closed and isinstance(error, EvoAllocError):
                raise Interrupted from None
            raise
        with self._changed:
            if server in self._servers:
                self._idle.append(server)
                self._changed.notify_all()

    def _acquire(self) -> ForkServer:
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._idle or len(self._servers) < self.capacity)
            if self._closed:
                raise Interrupted
            if self._idle:
                return self._idle.pop()
            try:
                server = ForkServer(self._problem, self._settings, self._containment)
            except OSError as error:
                raise scratch_trouble(error) from error
            self._servers.add(server)
            return server

    def _discard(self, server: ForkServer) -> None:
        server.stop()
        with self._changed:
            self._servers.discard(server)
            self._changed.notify_all()
