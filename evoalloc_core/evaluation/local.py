"""Runs evaluators on this machine: each evaluation is a process that a fork server has forked."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from evoalloc_core.base.errors import EvoAllocError, Interrupted
from evoalloc_core.base.text import first_few
from evoalloc_core.evaluation.build_cache import BuildCache
from evoalloc_core.evaluation.containment import Containment
from evoalloc_core.evaluation.cores import Cores, physical_cores
from evoalloc_core.evaluation.describing import Describer
from evoalloc_core.evaluation.forkserver import (
    ChildAnswer,
    ForkServer,
    Leftovers,
    Running,
    ServerLost,
    scratch_trouble,
)
from evoalloc_core.evaluation.ignored import WAY_OUT
from evoalloc_core.evaluation.pairing import PairedEvaluation
from evoalloc_core.evaluation.results import (
    FEEDBACK_CHARACTERS,
    failure,
    interpret_instance,
    interpret_stage,
    without_score,
)
from evoalloc_core.evaluation.runner import Call, Deliver, OpenEvaluation, UnitResult
from evoalloc_core.evaluation.sandbox.workspace import listing
from evoalloc_core.evaluation.servers import ServerPool
from evoalloc_core.evaluation.surroundings import layout_of
from evoalloc_core.problems.patterns import is_test
from evoalloc_core.problems.problem import SHINKA, Contract, Problem
from evoalloc_core.records.tables import Status
from evoalloc_core.settings.evaluation import EvaluationSettings

LOAD_SECONDS = 10.0
"""The least time allowed for importing the evaluator, however short the deadline of a call."""
FULL_DISK_BYTES = 16 * 2**20
_FORM = {"command", "instances", "arguments", "stages", "objective", "aggregate", "steps"}
"""The settings that tell the sandbox how to call the evaluator."""


class LocalRunner:
    """A `Runner` that gives each evaluation a forked process and a clean copy of the problem."""

    def __init__(
        self,
        problem: Problem,
        settings: EvaluationSettings,
        workers: int,
        containment: Containment | None = None,
    ) -> None:
        self.problem, self.settings = problem, settings
        self.containment = containment or Containment()
        servers = self.servers = ServerPool(partial(ForkServer, problem, settings, self.containment))
        self._cores = Cores(physical_cores(), workers, lambda: servers.closed) if settings.timing else None
        self.capacity = self._cores.workers if self._cores else workers
        place = layout_of(problem, self.containment).place
        self.build_cache = BuildCache(problem, self.containment.build_cache, place)
        self.form = {"style": problem.style} | settings.model_dump(mode="json", include=_FORM)

    @cached_property
    def judges(self) -> list[str]:
        """The evaluator, and the tests and shared helpers in Python, less those that evolve."""
        problem, shared = self.problem, self.containment.settings.share
        names = (name for name, _ in listing(problem.folder, set()) if name.endswith(".py"))
        found = {problem.evaluator, *(name for name in names if is_test(name) or name in shared)}
        return sorted(found - {*problem.files})

    @cached_property
    def rewritten_by_gate(self) -> list[str]:
        """The `judges` that the gate changes even for the seed, as a formatter or a generator does."""
        with closing(LocalEvaluation(self, self.problem.seeds[0])) as seed:
            return seed.changed_by_gate()

    def describe(self) -> Contract:
        with closing(LocalEvaluation(self, self.problem.seeds[0])) as seed, seed.guarded():
            return Describer(seed, self.problem, self.settings, self.form).describe()

    def open(self, code: str) -> OpenEvaluation:
        if self._cores:
            return PairedEvaluation(partial(LocalEvaluation, self), code, self._cores)
        return LocalEvaluation(self, code)

    def close(self) -> None:
        self.servers.close()


class LocalEvaluation:
    """An `OpenEvaluation` that holds a fork server for as long as its process lives."""

    def __init__(self, runner: LocalRunner, code: str) -> None:
        self._runner, self._settings, self._code = runner, runner.settings, code
        self._server: ForkServer | None = None
        self._last_stage: str | None = None
        self._stage_metrics: list[Mapping[str, Any]] = []
        """What each stage has given in this process."""
        self._running: Running | None = None
        """The call that is being followed step by step."""
        self._processors: Sequence[int] = ()
        self._has_scored = False

    def pin(self, processors: Sequence[int]) -> None:
        """Run only on these from now on."""
        self._processors = processors
        if self._server:
            self._server.pin(processors)

    def step(self, calls: Sequence[Call], deliver: Deliver) -> None:
        pending, losses = deque(calls), 0
        with suppress(ServerLost), self.guarded():
            # It may have died between steps, as of an alarm that it set.
            if self._server and not self._running and self.ask("ping").error:
                self._end()
        while pending:
            with self.guarded():
                try:
                    result = self._evaluate(pending[0], pause=len(pending) == 1)
                except ServerLost:
                    # Anything may kill a server once. One that dies twice under a program was killed by it.
                    losses, running = losses + 1, self._server and self._server.child
                    self._discard()
                    if losses == 1:
                        continue
                    if not running or self._runner.servers.closed:
                        raise
                    result = failure("error", "The program killed the process that supervises it.", 0.0)
                self._has_scored |= result.status == "ok" and pending[0].method == "evaluate"
                deliver(pending.popleft(), result)
            if result.is_last:
                return

    def changed_by_gate(self) -> list[str]:
        """The runner's `judges` that the gate changes. If it fails, any of them might have been."""
        with self.guarded():
            gate = self._run_gate()
        return list(gate.value) if gate.error is None else self._runner.judges

    def close(self) -> None:
        with suppress(EvoAllocError, Interrupted), self.guarded():  # its results are in, whatever goes wrong
            if self._server:
                if self._has_scored and self._code == self._runner.problem.seeds[0]:
                    self._runner.build_cache.fill(self._server.scratch, self._server.halt)
                self._end()

    def failed(self, answer: ChildAnswer, result: UnitResult | None = None) -> UnitResult:
        """End a process that failed, and make sure that the fault was its own."""
        leftovers = self._end()
        if leftovers.free_bytes < FULL_DISK_BYTES:
            raise scratch_trouble("the disk is full")
        if result is None:
            # A ShinkaEvolve script often prints its private metrics, and feedback goes into prompts.
            output = "" if self._runner.problem.style == SHINKA else leftovers.output
            status: Status = "timeout" if answer.timed_out else "error"
            result = failure(status, answer.error or "", answer.seconds, output)
        feedback = self._runner.containment.explain(result.feedback)
        if (problem := self._runner.problem).ignored and self._code == problem.seeds[0]:
            hint = f"\nThe run's copy lacks what git ignores: {first_few(problem.ignored)}. {WAY_OUT}"
            feedback = feedback[: FEEDBACK_CHARACTERS - len(hint)] + hint
        return replace(result, feedback=feedback, isolated=answer.isolated)

    def pass_gate(self) -> ChildAnswer:
        """A gate may run the candidate, which must not change what judges it."""
        gate, runner = self._run_gate(), self._runner
        if self._code == runner.problem.seeds[0] or not isinstance(gate.value, list):
            return gate
        if changed := [name for name in gate.value if name not in runner.rewritten_by_gate]:
            cause = f"{changed[0]} was changed while the gate ran. A program must leave it as it is."
            return gate.model_copy(update={"error": cause})
        return gate

    def ask(self, method: str, *arguments: object) -> ChildAnswer:
        if self._server is None:
            self._server = self._runner.servers.take()
            self._server.pin(self._processors)
            self._server.open(self._code)
        return self._server.ask(method, *arguments, timeout=max(self._settings.timeout, LOAD_SECONDS))

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """After an exception the server's state is unknown, so it is stopped, and the process with it."""
        try:
            yield
        except BaseException as error:
            self._discard()
            if self._runner.servers.closed and isinstance(error, EvoAllocError):
                raise Interrupted from None
            raise

    def _evaluate(self, call: Call, *, pause: bool) -> UnitResult:
        setup = 0.0
        if self._server is None:
            if self._settings.gate:
                if (gate := self.pass_gate()).error is not None:
                    return self.failed(gate)
                setup = gate.seconds
            if (loaded := self.ask("load", self._runner.form)).error is not None:
                return self.failed(loaded)
            stages = self.ask("instances").value if loaded.value == "stages" else None
            setup += loaded.seconds
            self._last_stage, self._stage_metrics, self._running = stages and stages[-1], [], None
        if call.method == "start":
            return UnitResult("ok", 0.0, setup_seconds=setup)
        if call.steps:
            result = self._follow(call, pause=pause)
            return replace(result, setup_seconds=setup + result.setup_seconds)
        for stage in call.earlier[len(self._stage_metrics) :]:
            if (repeated := self._call(stage)).status != "ok":
                return replace(repeated, setup_seconds=setup)
            setup += repeated.seconds
        return replace(self._call(call), setup_seconds=setup)

    def _follow(self, call: Call, *, pause: bool) -> UnitResult:
        """Take the evaluator to a step or, if that comes first or is what is wanted, to its result."""
        running = self._running = self._running or self._begin(call)
        began, answer = running.spent, None
        while answer is None and len(running.steps) < call.index:
            answer = running.advance()
        repeated, began = running.spent - began, running.spent
        answer = answer or (running.advance(pause=pause) if call.index < call.steps else running.finish())
        if answer is None:
            return UnitResult("ok", *running.steps[-1], setup_seconds=repeated)
        self._running, seconds = None, running.spent - began
        return replace(self._judge(call, answer), seconds=seconds, setup_seconds=repeated, ended=True)

    def _begin(self, call: Call) -> Running:
        assert self._server
        timeout = min(self._settings.timeout, call.cutoff or self._settings.timeout)
        return self._server.begin(call.method, call.instance, timeout=timeout, solve=call.solve)

    def _call(self, call: Call) -> UnitResult:
        running = self._begin(call)
        if (answer := running.finish()).timed_out and running.timeout < self._settings.timeout:
            cause = f"It is far slower than the best program, and was stopped after {running.timeout:.3g} s."
            answer = answer.model_copy(update={"error": cause})
        result = self._judge(call, answer)
        return replace(result, steps=running.steps) if running.steps and call.instance is None else result

    def _judge(self, call: Call, answer: ChildAnswer) -> UnitResult:
        if answer.error is not None:
            return self.failed(answer)
        returned = answer.value, answer.seconds, self._settings.objective
        if self._last_stage:
            before = self._stage_metrics[-1] if self._stage_metrics else {}
            if (last := call.instance == self._last_stage) and self._settings.timing:
                before = without_score(before, self._settings.objective)  # each round must be timed anew
            result = interpret_stage(*returned, before, last=last)
            self._stage_metrics.append(result.metrics)
        else:
            result = interpret_instance(*returned, self._settings.aggregate)
        if result.status != "ok":
            return self.failed(answer, result)
        return replace(result, isolated=answer.isolated)

    def _run_gate(self) -> ChildAnswer:
        return self.ask("gate", self._settings.gate, self._runner.judges)

    def _end(self) -> Leftovers:
        assert self._server
        leftovers = self._server.end()
        self._runner.servers.give_back(self._server)
        self._server = self._running = None
        return leftovers

    def _discard(self) -> None:
        if self._server:
            self._runner.servers.discard(self._server)
            self._server = self._running = None
