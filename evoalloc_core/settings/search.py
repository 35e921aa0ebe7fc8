"""How proposals are made."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from evoalloc_core.settings.base import Count, Natural, Number, Section

Operator = Literal["diff", "rewrite", "crossover"]


class SearchSettings(Section):
    islands: Annotated[Count, Field(le=32)] = 2
    """Populations that breed apart."""
    migration_interval: Count = 40
    """After this many candidates, each island's best program joins the next island."""
    archive_size: Annotated[Count, Field(le=10_000)] = 40
    """How many programs are kept as parents, over all islands."""
    diversity: Annotated[tuple[str, ...], Field(max_length=4)] = ()
    """Metrics along which the archive keeps programs that differ. `length` is the program's own."""
    operators: dict[Operator, Annotated[Number, Field(ge=0)]] = Field(
        {"diff": 0.6, "rewrite": 0.3, "crossover": 0.1}
    )
    """How often a model is at first asked for a `diff`, a `rewrite` and a `crossover`."""
    inspirations: Annotated[Natural, Field(le=4)] = 2
    """Other programs in a prompt: by turns one of the island's best, and any from its archive."""
    attempts: Annotated[Count, Field(le=20)] = 3
    """How often a model is asked for a usable edit, in all."""
    lesson_interval: Natural = 10
    """After this many known outcomes, the first model distils lessons for the proposers. 0 turns that off."""
    seed_repairs: Natural = 4
    """How many proposals may try to mend a seed that fails."""

    @field_validator("operators")
    @classmethod
    def _leaves_one(cls, weights: dict[Operator, float]) -> dict[Operator, float]:
        if not any(weights.values()):
            raise ValueError("give diff, rewrite or crossover a weight above 0")
        return weights
