"""A problem: what the user wants improved."""

from dataclasses import dataclass
from pathlib import Path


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
    style: str = "native"
    """Whose conventions the folder follows: ours, or a peer's such as `OpenEvolve`."""
