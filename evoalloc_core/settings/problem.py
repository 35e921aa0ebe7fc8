"""Which files of a folder make the problem."""

from pathlib import PurePosixPath
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from evoalloc_core.settings.base import Section, listed


def _inside(name: str) -> str:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.parts or not name.isprintable():
        raise ValueError("expected a path inside the problem's folder, such as src/solver.py")
    return str(path)


Inside = Annotated[str, AfterValidator(_inside)]
ProblemPaths = Annotated[tuple[Inside, ...], BeforeValidator(listed)]


class ProblemSettings(Section):
    files: ProblemPaths = ()
    """The files that evolve as one program. The evaluator is given the first. Default: `initial.*`."""
    seeds: ProblemPaths = ()
    """Further seeds, by name or pattern: files, or folders that hold other versions of `problem.files`."""
    evaluator: Inside | None = None
    """The evaluator's file. Default: `evaluator.py`, or the peer's name for it."""
