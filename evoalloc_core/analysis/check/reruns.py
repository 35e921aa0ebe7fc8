"""Running the seed again, in a copy of the problem with other text in some files, or other settings."""

import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from evoalloc_core.base.errors import BadInput
from evoalloc_core.base.journal import MemoryJournal
from evoalloc_core.evaluation.forkserver import ForkServer, ServerLost
from evoalloc_core.evaluation.local import LOAD_SECONDS, LocalRunner
from evoalloc_core.evaluation.results import interpret
from evoalloc_core.evaluation.runner import UnitResult
from evoalloc_core.evaluation.sandbox.layout import with_dots
from evoalloc_core.evaluation.sandbox.probe import RECORDS
from evoalloc_core.evaluation.sandbox.workspace import walk
from evoalloc_core.evaluation.solver import Solver
from evoalloc_core.programs import bundle
from evoalloc_core.search.search import Search
from evoalloc_core.settings.files import read_text

MOST_BYTES = 2**20
"""Of Python source to look through."""
SLOWDOWN = 3
"""How many times as long as the plain seed a rerun may take, beyond `LOAD_SECONDS`."""


@dataclass(frozen=True)
class Rerun:
    result: UnitResult
    """Of one whole call, with its steps."""
    output: str = ""
    records: str = ""
    """What the probes wrote."""
    began: float = 0.0
    """When the call did, on the probes' clock."""


class Reruns:
    """Whatever goes wrong in one is its result."""

    def __init__(self, search: Search, runner: LocalRunner, seconds: float) -> None:
        """`seconds` is what the plain seed takes."""
        self.problem, self.settings, self.made = runner.problem, runner.settings, 0
        self._runner, self._deadline = runner, SLOWDOWN * seconds + max(LOAD_SECONDS, runner.settings.timeout)
        self._seed = self.problem.unpack(self.problem.seeds[0])
        # With one journal for all, a question to the solver is paid for once.
        ask, solver = search.gateway.bind(MemoryJournal(), 0), search.settings.solver
        self._solve = Solver(solver, ask, "check", "rerun") if solver.enabled else None

    @cached_property
    def sources(self) -> dict[str, str]:
        """The text of the problem's Python files. Of very many, the evaluator and those nearest the top."""
        folder, found, left = self.problem.folder, dict[str, str](), MOST_BYTES
        paths = [path for path in walk(folder, set()) if path.suffix == ".py" and path.is_file()]
        for path in sorted(
            paths, key=lambda path: (path != folder / self.problem.evaluator, len(path.parts))
        ):
            with suppress(BadInput):
                if (size := path.stat().st_size) <= left:
                    found[with_dots(path.relative_to(folder)).as_posix()], left = read_text(path), left - size
        return found | {name: text for name, text in self._seed.items() if name.endswith(".py")}

    def ask(self, method: str, *arguments: object) -> Any:
        """The value of a method of the loaded evaluator, or None."""
        with suppress(ServerLost), self._loaded({}, {}) as server:
            return server and server.ask(method, *arguments, timeout=self._deadline).value
        return None

    def run(self, texts: Mapping[str, str], settings: Mapping[str, Any]) -> Rerun:
        """One whole call of an evaluator that has no instances."""
        self.made += 1
        with suppress(ServerLost), self._loaded(texts, settings) as server:
            if server is None:
                return Rerun(UnitResult("error"))
            began = time.time()
            running = server.begin("evaluate", None, timeout=self._deadline, solve=self._solve)
            if (answer := running.finish()).error is not None:
                return Rerun(UnitResult("error", feedback=answer.error), server.end().output)
            result = replace(
                interpret(answer.value, running.spent, self.settings.objective), steps=running.steps
            )
            records = server.ask("records", RECORDS, timeout=self._deadline).value
            return Rerun(result, server.end().output, str(records or ""), began)
        return Rerun(UnitResult("error"))

    @contextmanager
    def _loaded(self, texts: Mapping[str, str], changes: Mapping[str, Any]) -> Iterator[ForkServer | None]:
        # What stands in for a file in every copy is `redacted`, whatever the reason.
        problem = replace(self.problem, redacted={**self.problem.redacted, **texts})
        settings = self.settings.model_copy(update=changes)
        with closing(LocalRunner(problem, settings, 1, self._runner.containment)) as runner:
            server = runner.servers.take()
            server.open(bundle.join({name: texts.get(name, text) for name, text in self._seed.items()}))
            gate = [("gate", settings.gate)] if settings.gate else []
            requests = [("records", RECORDS), *gate, ("load", runner.form)]
            ready = all(server.ask(*request, timeout=self._deadline).error is None for request in requests)
            yield server if ready else None
