"""Sets each tool up on the same problem and model, and runs it through its own entry point."""

import json
import os
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from benchmarks.speed.model import program, scripted_model
from benchmarks.speed.tree import Usage, ignore, never, watch

HERE = Path(__file__).parent
EVOALLOC = Path(sys.executable).with_name("evoalloc")
RUN_ID = "speed"


class Evaluation(NamedTuple):
    """A line of the evaluator's log. A seed's number is 0."""

    number: int
    began: float
    ended: float


@dataclass(frozen=True)
class Outcome:
    """A finished run. Its start-up lasts until its first proposal is being evaluated."""

    usage: Usage
    evaluations: list[Evaluation]
    """Of proposals, in the order in which they ended."""

    @property
    def working_from(self) -> float:
        return min(evaluation.began for evaluation in self.evaluations)

    def is_complete(self, asked: int) -> bool:
        """Whether it evaluated each number up to this once, and so slept just as any other tool that did."""
        return sorted(evaluation.number for evaluation in self.evaluations) == list(range(1, asked + 1))

    def counts(self, asked: int) -> str:
        distinct = len({evaluation.number for evaluation in self.evaluations})
        proposed = max(evaluation.number for evaluation in self.evaluations)
        flaw = "" if self.is_complete(asked) else f" (NOT THE {asked} ASKED)"
        return f"{proposed} proposed, {len(self.evaluations)} evaluated, {distinct} distinct{flaw}"


def logged(folder: Path) -> list[Evaluation]:
    lines = map(str.split, (folder / "shared" / "evaluations").read_text().splitlines())
    return [Evaluation(int(number), float(began), float(ended)) for number, began, ended in lines]


@dataclass(frozen=True)
class Tools:
    """The three tools. `seconds` is both the model's delay and an evaluation's median length."""

    folder: Path
    openevolve_venv: Path | None
    shinka_venv: Path | None
    prefect_home: Path | None

    def problem(self, name: str, evaluator: str, seed: str, seconds: float = 0, *imported: str) -> Path:
        """A new working folder, with `problem` and the evaluator's `shared` folder in it."""
        self.folder.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=self.folder))
        problem, shared = folder / "problem", folder / "shared"
        problem.mkdir()
        shared.mkdir()
        for original, copy in {evaluator: "evaluator.py", **{file: file for file in imported}}.items():
            source = (HERE / "problem" / original).read_text().replace("{median}", str(seconds))
            (problem / copy).write_text(source.replace('"{shared}"', repr(str(shared))))
        (problem / "initial.py").write_text(seed)
        (problem / "evoalloc.yaml").write_text(json.dumps({"sandbox": {"write": [str(shared)]}}))
        return folder

    def numbered(self, name: str, seconds: float, seed: str = program(0)) -> Path:
        return self.problem(name, "numbered.py", seed, seconds, "harness.py")

    def curve(self, name: str) -> Path:
        return self.problem(name, "curve.py", (HERE / "problem" / "curve_seed.py").read_text())

    def command(
        self,
        folder: Path,
        *arguments: object,
        memory: bool = False,
        follow: Callable[[Usage], None] = ignore,
        until: Callable[[], bool] = never,
    ) -> Usage:
        """Run `evoalloc` on the store in `folder`."""
        environment = self._environment(PREFECT_HOME=str(self.warm_home))
        command = [EVOALLOC, *arguments, "--store", "store"]
        return watch(command, folder, environment, memory=memory, follow=follow, until=until)

    def openevolve_command(
        self, folder: Path, url: str, settings: Mapping[str, object], until: Callable[[], bool] = never
    ) -> Usage:
        """Run OpenEvolve with these sections of its `config.yaml`."""
        assert self.openevolve_venv
        llm = {"api_base": url, "api_key": "none", "models": [{"name": "scripted"}]}
        config = {"diff_based_evolution": False, "log_level": "WARNING", "llm": llm, **settings}
        (folder / "config.yaml").write_text(json.dumps(config))
        command = [self.openevolve_venv.absolute() / "bin" / "openevolve-run", "problem/initial.py"]
        flags = ["problem/evaluator.py", "--config", "config.yaml", "--output", "results"]
        return watch([*command, *flags], folder, self._environment(), until=until)

    def shinka_command(
        self, folder: Path, url: str, settings: Mapping[str, object], until: Callable[[], bool] = never
    ) -> Usage:
        """Run ShinkaEvolve with these arguments of `run`, in `shinka_main.py`."""
        assert self.shinka_venv
        python = self.shinka_venv.absolute() / "bin" / "python"
        command = [python, "-P", HERE / "shinka_main.py", json.dumps({"url": url, **settings})]
        environment = self._environment(SHINKA_PRICING_MODE="offline", WANDB_MODE="disabled")
        return watch(command, folder, environment, until=until)

    def evoalloc(self, candidates: int, seconds: float, flags: Sequence[object] = ()) -> Outcome:
        folder = self.numbered("evoalloc", seconds)
        self.warm_home  # noqa: B018 - made before the model starts
        with scripted_model(seconds) as url:
            usage = self.command(
                folder,
                *("run", "./problem", "--allocator", "full", "--seed", 1, "--max-candidates", candidates),
                *("--model", "openai/scripted", "--api-base", url, "--set", "search.operators={rewrite: 1}"),
                *flags,
            )
        return _outcome(folder, usage)

    def openevolve(self, candidates: int, seconds: float, parallel: int) -> Outcome:
        folder = self.numbered("openevolve", seconds)
        evaluator = {"parallel_evaluations": parallel, "cascade_evaluation": False}
        with scripted_model(seconds) as url:
            usage = self.openevolve_command(
                folder, url, {"max_iterations": candidates, "evaluator": evaluator}
            )
        return _outcome(folder, usage)

    def shinka(self, candidates: int, seconds: float, parallel: int) -> Outcome:
        folder = self.numbered("shinka", seconds)
        with scripted_model(seconds) as url:
            usage = self.shinka_command(folder, url, {"candidates": candidates, "jobs": parallel})
        return _outcome(folder, usage)

    @cached_property
    def warm_home(self) -> Path:
        """Prefect creates its database once for each user, which is no part of a run's start-up."""
        if self.prefect_home:
            return self.prefect_home.absolute()
        home = self.folder / "prefect"
        command = [EVOALLOC, "run", "./problem", "--max-candidates", 8, "--store", "store"]
        watch(command, self.curve("warm-up"), self._environment(PREFECT_HOME=str(home)))
        return home

    def _environment(self, **more: str) -> dict[str, str]:
        """No key, proxy or Prefect profile of the user's reaches a tool."""
        offline = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "HF_HUB_OFFLINE": "1", "DO_NOT_TRACK": "1"}
        folders = {"HOME": str(self.folder), "TMPDIR": str(self.folder)}  # a killed run leaves files
        return {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", **folders, **offline, **more}


def _outcome(folder: Path, usage: Usage) -> Outcome:
    proposals = [evaluation for evaluation in logged(folder) if evaluation.number]
    if not proposals:
        raise SystemExit(
            f"{folder.name} evaluated no proposal:\n{(folder / 'output.log').read_text()[-3000:]}"
        )
    return Outcome(usage, sorted(proposals, key=lambda evaluation: evaluation.ended))
