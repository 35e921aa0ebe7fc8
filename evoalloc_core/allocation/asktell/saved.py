"""What an ask/tell object knows, as data that JSON can hold, and a desk that can be put back."""

import json
from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter, ValidationError

from evoalloc_core.allocation.allocator import Brief
from evoalloc_core.allocation.cases import History
from evoalloc_core.allocation.driver import Desk
from evoalloc_core.allocation.memory import Memory
from evoalloc_core.base.errors import BadInput
from evoalloc_core.budget.ledger import Budget
from evoalloc_core.evaluation.runner import UnitResult
from evoalloc_core.records.tables import Case
from evoalloc_core.settings.run import Settings

FORMAT = 1
_MARK = "evoalloc_asktell"


@dataclass(frozen=True)
class Standing:
    """A desk between two rounds, apart from its cases."""

    round: int
    budget: Budget
    memory: Memory
    best_id: str | None


class RewindableDesk(Desk):
    @property
    def standing(self) -> Standing:
        return Standing(self.round, self.budget, self.memory, self.best.candidate_id if self.best else None)

    def rewind(self, standing: Standing, cases: list[Case]) -> None:
        """Episodes that are open keep the history that they have."""
        earlier = [case for case in cases if case.generation < standing.round]
        self.history, self._ids = History(), [case.candidate_id for case in earlier]
        self.history.extend(earlier)
        self.round, self.budget, self.memory = standing.round, standing.budget, standing.memory
        self.best = self.history.get(standing.best_id)


@dataclass(frozen=True)
class Flight:
    """A candidate that waits for results."""

    brief: Brief
    opened: Standing | None
    """How things stood when it was offered, which is all that its decisions see. None for a seed."""
    results: dict[int, UnitResult] = field(default_factory=dict)
    wanted: tuple[int, ...] = ()


@dataclass(frozen=True)
class Saved:
    settings: Settings
    instances: int
    standing: Standing
    cases: list[Case]
    codes: dict[str, str]
    flights: list[Flight]
    replies: dict[int, dict[str, dict[str, Any]]]
    """The journal of each round that may still ask for a reply."""
    tokens: int

    def to_json(self) -> str:
        return json.dumps({_MARK: FORMAT, **TypeAdapter(Saved).dump_python(self)})

    @staticmethod
    def from_json(text: str) -> "Saved":
        way_out = "Give the text that to_json() returned."
        try:
            fields = json.loads(text)
            version = fields[_MARK]
        except (ValueError, TypeError, KeyError):
            raise BadInput(f"This is no saved AskTell. {way_out}") from None
        if version != FORMAT:
            raise BadInput(f"This state has format {version!r}, and we read {FORMAT}. Upgrade EvoAlloc.")
        try:
            return TypeAdapter(Saved).validate_python(fields)
        except ValidationError as error:
            where = ".".join(map(str, error.errors()[0]["loc"]))
            raise BadInput(f"The saved state is damaged at `{where}`. {way_out}") from None
