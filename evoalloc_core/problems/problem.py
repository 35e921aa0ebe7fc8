"""A problem: what the user wants improved."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from evoalloc_core.programs import bundle

NATIVE, OPENEVOLVE, SHINKA, SKYDISCOVER = "native", "OpenEvolve", "ShinkaEvolve", "SkyDiscover"


@dataclass(frozen=True)
class Surroundings:
    """What an evaluator needs of the place where its folder lies. Paths start at the problem's folder."""

    height: int = 0
    """How many folders up its code looks."""
    copied: tuple[str, ...] = ()
    """The files and folders outside the problem's that a run copies with it."""
    import_roots: Mapping[str, str] = field(default_factory=dict)
    """For a top-level module that is not beside the evaluator, the folder that holds it."""
    shortcuts: Mapping[str, str] = field(default_factory=dict)
    """Names that the evaluator uses as if it were started further up, and the folders that they mean."""
    module: str | None = None
    """The evaluator's dotted name, if it has relative imports."""
    package_files: tuple[str, ...] = ()
    """What the files that evolve import or open in their own packages. `call` lets a candidate read it."""


@dataclass(frozen=True)
class Problem:
    name: str
    folder: Path
    """Holds the evaluator and whatever it needs. Never written to."""
    program: str
    """The seed's file name in the folder. A candidate is written under the same name."""
    seeds: tuple[str, ...]
    """The text of each seed program."""
    evaluator: str = "evaluator.py"
    style: str = NATIVE
    """Whose conventions the folder follows: ours, or a peer's such as `OpenEvolve`."""
    companions: tuple[str, ...] = ()
    """Further files that evolve with `program`. A program's text is then a bundle of them all."""
    redacted: Mapping[str, str] = field(default_factory=dict)
    """For each file that holds an API key, the text without it, which is all that a copy ever gets."""
    surroundings: Surroundings = field(default_factory=Surroundings)
    ignored: tuple[str, ...] = ()
    """The files and folders that a run's copy leaves out because git ignores them."""

    @property
    def files(self) -> tuple[str, ...]:
        return (self.program, *self.companions)

    def unpack(self, code: str) -> dict[str, str]:
        """A program's text, split into its files."""
        return bundle.split(code, self.files)


@dataclass(frozen=True)
class Interpreter:
    """The Python that runs the evaluator."""

    setting: str | None
    """`evaluation.python`, when it was looked at."""
    version: str
    libraries: tuple[str, ...]
    """The well-known ones that it can import."""


@dataclass(frozen=True)
class Contract:
    """What an evaluator offers. Instances are JSON values, read once and kept for the whole run."""

    kind: Literal["single", "instances", "stages"]
    instances: tuple[Any, ...] = (None,)
    """For stages, the names of their functions."""
    holdout: tuple[Any, ...] = ()
    note: str = ""
    """For the user: what was decided about the evaluator, where there was something to decide."""
    interpreter: Interpreter | None = field(default=None, compare=False)
