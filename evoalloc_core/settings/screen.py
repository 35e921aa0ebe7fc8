"""What is rejected before any evaluation."""

from typing import Annotated, Self

from pydantic import BeforeValidator, model_validator

from evoalloc_core.settings.base import Count, Section, Share
from evoalloc_core.settings.models import ModelSettings


def _named(value: object) -> object:
    return {"name": value} if isinstance(value, str) else value


class ScreenSettings(Section):
    near_duplicates: bool = True
    """Reject Python that repeats a program but for local names, docstrings and plain annotations."""
    embedding_model: Annotated[ModelSettings | None, BeforeValidator(_named)] = None
    """Also reject what this model finds similar. A LiteLLM name, or an entry as under `models`."""
    similarity: Share = 0.99
    """The cosine of two embeddings from which programs with the same constants count as similar."""
    judge_model: str | None = None
    """A model that reads each similar pair, and may let the candidate through."""
    max_characters: Count = 500_000
    """A proposal is rejected if it is longer than this, and than twice its seed."""

    @model_validator(mode="after")
    def _judges_something(self) -> Self:
        if self.judge_model and not self.embedding_model:
            raise ValueError("judge_model reads what an embedding model flags, so set embedding_model too")
        return self
