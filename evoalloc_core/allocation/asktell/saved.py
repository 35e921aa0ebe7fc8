"""The state of an ask/tell object, as JSON."""

import json
from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter, ValidationError

from evoalloc_core.allocation.allocator import Brief
from evoalloc_core.allocation.driver import Knowledge
from evoalloc_core.base.errors import BadInput
from evoalloc_core.evaluation.runner import UnitResult
from evoalloc_core.records.tables import Case
from evoalloc_core.settings.evaluation import StepKind
from evoalloc_core.settings.run import Settings

FORMAT = 2
_MARK = "evoalloc_asktell"


@dataclass(frozen=True)
class InFlight:
    """A candidate that waits for results: all that its episode can be driven again from."""

    brief: Brief
    known: Knowledge | None
    """What was known when it was offered, which is all that its decisions go by. None for a seed."""
    results: dict[int, UnitResult] = field(default_factory=dict)
    wanted: tuple[int, ...] = ()


@dataclass(frozen=True)
class Saved:
    settings: Settings
    instances: int
    known: Knowledge
    cases: list[Case]
    codes: dict[str, str]
    flights: list[InFlight]
    replies: dict[int, dict[str, dict[str, Any]]]
    """The journal of each generation that may still ask for a reply."""
    tokens: int
    steps: StepKind | None = None

    def to_json(self) -> str:
        return json.dumps({_MARK: FORMAT, **TypeAdapter(Saved).dump_python(self)})

    @staticmethod
    def from_json(text: str) -> "Saved":
        way_out = "Give the text that to_json() returned."
        try:
            fields = json.loads(text)
            if (version := fields[_MARK]) == 1:
                for holder, old in [(fields, "standing"), *((each, "opened") for each in fields["flights"])]:
                    holder["known"] = holder[old] and _from_format_1(holder[old])
        except (ValueError, TypeError, KeyError):
            raise BadInput(f"This is no saved AskTell. {way_out}") from None
        if version not in range(1, FORMAT + 1):
            raise BadInput(
                f"This state has format {version!r}, and we read up to {FORMAT}. Upgrade EvoAlloc."
            )
        try:
            return TypeAdapter(Saved).validate_python(fields)
        except ValidationError as error:
            where = ".".join(map(str, error.errors()[0]["loc"]))
            raise BadInput(f"The saved state is damaged at `{where}`. {way_out}") from None


def _from_format_1(known: dict[str, Any]) -> dict[str, Any]:
    return known | {"generation": known["round"] - 1, "ledger": known["budget"]["spent"]}
