"""What a run keeps beside its tables."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict

from evoalloc_core.problems.problem import Contract, Problem
from evoalloc_core.search.checkpoint import Checkpoint
from evoalloc_core.search.closing import Closing
from evoalloc_core.settings.run import Settings

DEFINITION = "definition.json"
SNAPSHOT = "problem"
BEST = "best"


class Definition(BaseModel):
    """Written once. The problem's `folder` is where it came from; the run evaluates its snapshot."""

    problem: Problem
    contract: Contract

    @classmethod
    def load(cls, run_folder: Path) -> "Definition":
        return cls.model_validate_json((run_folder / DEFINITION).read_bytes())


class State(BaseModel):
    """Replaced by each commit."""

    model_config = ConfigDict(frozen=True)

    settings: Settings
    started_at: str
    seconds: float = 0.0
    checkpoints: tuple[Checkpoint, ...] = (Checkpoint(),)
    closing: Closing = Closing()
    grants: tuple[str, ...] = ()
    """Who has given this run a budget."""
    warned: tuple[str, ...] = ()
    """The topics on which the user has been warned."""
