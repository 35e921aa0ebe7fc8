"""The host's side of `evoalloc.kit.solver`: a query is judged, then asked like any other request."""

from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from evoalloc_core.base.journal import digest
from evoalloc_core.evaluation.runner import Solved
from evoalloc_core.models.request import Ask, Request
from evoalloc_core.settings.problem import SolverSettings

_SYSTEM = "Answer the question."
"""Stands in for none, since some providers reject an empty message."""


class Query(BaseModel):
    """All that evaluated code may choose. A provider's rejection would stop the run, so ranges are narrow."""

    model_config = ConfigDict(extra="forbid", strict=True)

    prompt: str = Field(pattern=r"\S")
    system: str = Field(min_length=0)  # any constraint makes pydantic refuse lone surrogates
    temperature: float | None = Field(ge=0, le=1)
    max_tokens: int | None = Field(ge=1)


@dataclass(frozen=True)
class Solver:
    """Serves one run of one instance."""

    settings: SolverSettings
    ask: Ask
    candidate_id: str
    place: str
    """Names the candidate, its program, the split, the instance and the repeat."""

    def __call__(self, number: int, sent: object) -> Solved:
        settings = self.settings
        assert settings.model is not None
        if number >= settings.max_calls:
            return Solved(f"An instance may make {settings.max_calls} calls, the setting solver.max_calls.")
        try:
            query = Query.model_validate(sent)
        except ValidationError as error:
            fault = error.errors()[0]
            cause = "It is blank" if fault["type"] == "string_pattern_mismatch" else fault["msg"]
            return Solved(f"solver() cannot use its {'.'.join(map(str, fault['loc']))[:40]}. {cause}.")
        if len(query.prompt) + len(query.system) > settings.max_prompt_characters:
            return Solved(
                f"The prompt is over {settings.max_prompt_characters} characters, "
                "the setting solver.max_prompt_characters."
            )
        parameters: dict[str, float] = query.model_dump(include={"temperature"}, exclude_none=True)
        parameters["max_tokens"] = min(query.max_tokens or settings.max_tokens, settings.max_tokens)
        # A program that draws its prompts at random must not be handed the reply to another on a resume.
        asked = digest(query.model_dump_json())[:8]
        reply = self.ask(
            Request(
                key=f"solve/{self.place}/{number:04d}-{asked}",
                role="solve",
                model=settings.model,
                system=query.system.strip() or _SYSTEM,
                user=query.prompt,
                parameters=parameters,
                candidate_id=self.candidate_id,
            )
        )
        if reply.trouble == "overflow":
            return Solved("The prompt and max_tokens do not fit the solver model's context.")
        return Solved(text="" if reply.trouble == "refused" else reply.text)
