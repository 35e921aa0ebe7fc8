"""The sections `search`, `spending` and `screen`: how proposals are made, paid for and rejected."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from evoalloc_core.settings.base import Count, Natural, Number, Section, Share
from evoalloc_core.settings.models import ModelSettings

Operator = Literal["diff", "rewrite", "crossover"]


class SearchSettings(Section):
    islands: Annotated[Count, Field(le=32)] = 2
    """Populations that breed apart. For the built-in mutator, see `search.archive_size`."""
    migration_interval: Count = 40
    """After this many candidates, each island's best program joins the next island."""
    archive_size: Annotated[Count, Field(le=10_000)] = 40
    """How many programs are kept as parents, over all islands. The built-in mutator keeps 1, on 1 island,
    unless this, `search.islands`, `search.diversity` or a preset is given."""
    greedy: bool = False
    """While new bests keep coming, edit the best program; the longer there is none, the more often a parent
    is drawn from the archive. Default: on with `lag: auto`, unless the archive's settings are given."""
    growth: bool = False
    """From 1,000 candidates on, generations grow up to 8 times while there is no new best, which spreads
    their overhead. Default: on, unless `generation_size` is given."""
    diversity: Annotated[tuple[str, ...], Field(max_length=4)] = ()
    """Metrics along which the archive keeps programs that differ. `length` is the program's own."""
    operators: dict[Operator, Annotated[Number, Field(ge=0)]] = Field(
        {"diff": 0.6, "rewrite": 0.3, "crossover": 0.1}
    )
    """How often a model is at first asked for a `diff`, a `rewrite` and a `crossover`."""
    inspirations: Annotated[Natural, Field(le=4)] = 2
    """Other programs in a prompt: by turns one of the island's best, and any from its archive."""
    context_tokens: Natural = 8000
    """About the most that a proposer's prompt adds to its instructions, the problem's description and the
    parent's editable code. [The least useful parts](search.md#the-size-of-a-prompt) give way."""
    attempts: Annotated[Count, Field(le=20)] = 3
    """How often a model is asked for a usable edit, in all."""
    lesson_interval: Natural = 10
    """After this many known outcomes, the first model distils lessons for the proposers. 0 turns that off."""
    seed_repairs: Natural = 4
    """How many proposals may try to mend a seed that fails."""
    max_failures: Count = 40
    """After this many candidates in a row have failed, [the run stops](#limits)."""

    @field_validator("operators")
    @classmethod
    def _leaves_one(cls, weights: dict[Operator, float]) -> dict[Operator, float]:
        if not any(weights.values()):
            raise ValueError("give diff, rewrite or crossover a weight above 0")
        return weights


class SpendingSettings(Section):
    choose_model: bool = True
    """Lean toward the models that gain most for their cost. If false, `weight` alone decides."""
    choose_operator: bool = True
    """The same for each model's operators. If false, `search.operators` alone decides."""
    cost_weight: Share = 1
    """How much cost counts: 1 compares gain per dollar or token, 0 gain per proposal."""
    repairs: Annotated[Natural, Field(le=10)] = 1
    """How many proposals in a row may follow up a candidate that failed. 0 turns that off."""
    repair_share: Share = 0.25
    """The most that follow-ups may take of a run's proposals, and of its money or tokens."""
    strong_model: str | None = None
    """For `escalate` and `relay`: one of the models, by its name or label. The others count as cheap."""
    escalate: bool = False
    """Let the strong model repair a cheap one's failures."""
    relay: bool = False
    """The cheap models explore, then hand their best programs to the strong one for good."""
    relay_patience: Count = 3
    """Hand over after this many generations in a row that barely improve the programs to hand over."""
    relay_share: Share = 0.4
    """Hand over at the latest when this share of a limit on money, tokens, work or counts is spent."""
    edit_credit: bool = False
    """Aim each proposal at one evolve block, leaning toward the blocks where edits have gained most."""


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
