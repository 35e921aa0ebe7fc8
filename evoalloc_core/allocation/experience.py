"""Experiences: a condition visible at decision time, and the outcome that tends to follow."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from pydantic import BaseModel, PrivateAttr, ValidationError

from evoalloc_core.allocation.cases import CaseSource
from evoalloc_core.records.tables import Experience

OUTCOMES_PER_REVISION = 5
MAX_LIVE = MAX_STALE = 4
MAX_WORDING = 600
MAX_CASES = 50
"""An experience lists its latest cases; its earlier versions keep the older ones."""


class Operation(BaseModel):
    operation: Literal["ADD", "UPDATE", "DELETE"]
    experience_id: str | None = None
    applies_when: str | None = None
    tendency: str | None = None
    status: Literal["tentative", "active", "stale"] | None = None
    support: list[str] | None = None
    counter: list[str] | None = None
    _fault: str = PrivateAttr("")

    @classmethod
    def salvage(cls, value: object) -> "Operation":
        """The operation, or one that will be refused for what is wrong with it."""
        try:
            return cls.model_validate(value)
        except ValidationError as error:
            malformed, first = cls(operation="UPDATE"), error.errors()[0]
            malformed._fault = f"`{'.'.join(map(str, first['loc']))}`: {first['msg']}"
            return malformed


class Refused(Exception):
    """An operation breaks a rule. The message says which."""


@dataclass
class Revision:
    """One round of operations on the experiences."""

    experiences: dict[str, Experience]
    added: int
    generation: int
    cases: CaseSource
    changed: dict[str, Experience] = field(default_factory=dict)

    def apply(self, operation: Operation) -> None:
        """Carry out the whole operation, or raise `Refused` and change nothing."""
        if operation._fault:
            raise Refused(operation._fault)
        if operation.operation == "ADD":
            version = self._with_cases(self._new(operation), operation)
        elif (current := self.experiences.get(operation.experience_id or "")) is None:
            raise Refused(f"there is no experience {operation.experience_id!r}")
        elif operation.operation == "DELETE":
            version = replace(current, status="deleted")
        else:
            wording = ((operation.applies_when, current.applies_when), (operation.tendency, current.tendency))
            if any(new and new.strip() != old for new, old in wording):
                raise Refused("an update cannot change the wording")
            version = self._with_cases(replace(current, status=operation.status or current.status), operation)
        self._check_room(version)
        if version != self.experiences.get(key := version.experience_id):
            self.added += operation.operation == "ADD"
            self.experiences[key] = self.changed[key] = replace(version, generation=self.generation)
        if version.status == "deleted":
            del self.experiences[key]

    def _new(self, operation: Operation) -> Experience:
        applies_when, tendency = (operation.applies_when or "").strip(), (operation.tendency or "").strip()
        if not applies_when or not tendency or max(len(applies_when), len(tendency)) > MAX_WORDING:
            raise Refused(f"it needs `applies_when` and `tendency`, of up to {MAX_WORDING} characters each")
        return Experience(
            experience_id=f"e{self.added + 1}",
            generation=self.generation,
            status="tentative",
            applies_when=applies_when,
            tendency=tendency,
        )

    def _with_cases(self, experience: Experience, operation: Operation) -> Experience:
        support, counter = operation.support or [], operation.counter or []
        cited = {*support, *counter}
        known = (
            {case.candidate_id for case in self.cases.find(sorted(cited)) if case.outcome} if cited else set()
        )
        if unknown := sorted(cited - known):
            raise Refused(f"{unknown[0][:40]!r} is no case with a known outcome")
        if both := sorted({*experience.support, *support} & {*experience.counter, *counter}):
            raise Refused(f"{both[0]} cannot both support and contradict it")
        return replace(
            experience,
            support=_appended(experience.support, support),
            counter=_appended(experience.counter, counter),
        )

    def _check_room(self, version: Experience) -> None:
        after = [e.status for e in (self.experiences | {version.experience_id: version}).values()]
        if after.count("tentative") + after.count("active") > MAX_LIVE:
            raise Refused(f"at most {MAX_LIVE} experiences can be tentative or active")
        if after.count("stale") > MAX_STALE:
            raise Refused(f"at most {MAX_STALE} experiences can be stale")


def _appended(ids: tuple[str, ...], more: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*ids, *more)))[-MAX_CASES:]
