"""All the settings of a run."""

from contextlib import suppress
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue

from evoalloc_core.base.prompts import checked_templates
from evoalloc_core.records.tables import CODING_AGENT
from evoalloc_core.settings.agent import AgentSettings
from evoalloc_core.settings.allocator import AllocatorSettings
from evoalloc_core.settings.base import Count, Duration, Natural, Number, Positive, Section
from evoalloc_core.settings.evaluation import DaskSettings, EvaluationSettings, SandboxSettings
from evoalloc_core.settings.models import ApiBase, ModelSettings, ProviderSettings
from evoalloc_core.settings.problem import ProblemSettings, QuestionSettings, SolverSettings
from evoalloc_core.settings.search import ScreenSettings, SearchSettings, SpendingSettings

LIMITS = (
    "budget",
    "full_evals",
    "max_candidates",
    "max_tokens",
    "max_cost",
    "max_time",
    "target",
    "patience",
)
MAX_LAG = 16
DEFAULT_BUDGET = 100
CANDIDATES_PER_UNIT = 20
AGENT_BUDGET, AGENT_CANDIDATES_PER_UNIT = 20, 3
"""The same with a coding agent, one call of which makes many requests."""


def _lag(value: object) -> object:
    """One message for both forms, where a union would give one for each."""
    text = str(value).strip().lower()
    with suppress(ValueError):
        if float(text) in range(MAX_LAG + 1):
            return int(float(text))
    if text != "auto":
        raise ValueError(f"expected auto, or a whole number from 0 to {MAX_LAG}")
    return text


class Settings(Section):
    description: Annotated[str, Field(max_length=100_000)] = ""
    """What the program is for, in words for the models."""
    direction: Literal["maximize", "minimize"] = "maximize"
    """Which way is better. With `evaluation.timing`, the default is `minimize`."""
    seed: Annotated[Natural, Field(lt=2**63)] | None = None
    """Decides every random choice. Default: drawn, and stored."""
    preset: Literal["paper"] | None = None
    """`paper` pins the published method."""
    presets: dict[Literal["paper"], dict[str, JsonValue]] = Field(default_factory=dict)
    """For each preset, the settings that this problem adds to it."""
    seed_from: str | None = None
    """An earlier run, whose best programs are evaluated anew as further seeds."""
    learn_from: str | None = None
    """An earlier run, whose strategy and experiences the allocator starts from."""
    comparison: str | None = None
    """Set by `evoalloc compare`: the comparison that the run is a part of."""
    arm: str | None = None
    """Set by `evoalloc compare`: the run's arm."""
    generation_size: Annotated[Count, Field(le=256)] = 8
    """Proposals in a generation. With `lag: auto`, the most, unless there are more workers."""
    lag: Annotated[int | Literal["auto"], BeforeValidator(_lag)] = 0
    """How many generations may run ahead of the last commit, up to 16. `auto` starts one whenever a worker
    would otherwise wait, and is the default with `max_time`. With a number, a run repeats exactly."""
    workers: Annotated[Count, Field(le=1024)] | None = None
    """Evaluations that run at once. Default: one for each processor, or for each thread of a cluster.
    With `evaluation.timing`, they divide the cores among them, so there is at most one for each."""

    budget: Annotated[Number, Field(ge=1, le=1e9)] | None = None
    """Limit on work, in full evaluations. 100 if no limit is given, or 20 with a coding agent."""
    full_evals: Count | None = None
    """Limit on the number of full evaluations."""
    max_candidates: Count | None = None
    """Limit on proposals. Default: 20 times the budget; with a model and no limit on money or tokens, about
    2.25 times as many as `full` would make, and with a coding agent at most 3 times the budget."""
    max_tokens: Count | None = None
    """Limit on the tokens of all models together."""
    max_cost: Positive | None = None
    """Limit on what models cost, and workers with `evaluation.price`, in US dollars."""
    max_time: Duration | None = None
    """Limit on running time."""
    target: Number | None = None
    """Stop at this score."""
    patience: Count | None = None
    """Stop after this many generations with no new best."""

    models: tuple[ModelSettings, ...] = ()
    """The models that propose. With none, and no `agent.command`, the built-in mutator does."""
    mutator: str | None = None
    """A plug-in that proposes, in place of the models or the built-in mutator."""
    api_base: ApiBase | None = None
    """Where every model without an `api_base` of its own is served."""
    agent: AgentSettings = AgentSettings()
    problem: ProblemSettings = ProblemSettings()
    prompts: Annotated[dict[str, str], AfterValidator(checked_templates)] = Field(default_factory=dict)
    """A folder of templates that replace ours, or their text by name. The run keeps the text."""
    provider: ProviderSettings = ProviderSettings()
    search: SearchSettings = SearchSettings()
    spending: SpendingSettings = SpendingSettings()
    screen: ScreenSettings = ScreenSettings()
    allocator: AllocatorSettings = AllocatorSettings()
    evaluation: EvaluationSettings = EvaluationSettings()
    sandbox: SandboxSettings = SandboxSettings()
    dask: DaskSettings = DaskSettings()
    solver: SolverSettings = SolverSettings()
    questions: QuestionSettings = QuestionSettings()

    @property
    def proposers(self) -> dict[str, float]:
        """The weight of each model that proposes, by its name or label, and of the coding agent."""
        weights = {m.handle: sum(n.weight for n in self.models if n.handle == m.handle) for m in self.models}
        return weights | ({CODING_AGENT: self.agent.weight} if self.agent.command else {})

    @property
    def fixed_lag(self) -> int:
        """How many generations run ahead of the last commit whatever the timing."""
        return 0 if self.lag == "auto" else self.lag

    @property
    def proposals_at_once(self) -> int:
        """With a coding agent, it is its calls that a generation waits for."""
        return self.agent.concurrency if self.agent.command else self.provider.concurrency

    @property
    def default_budget(self) -> int:
        return AGENT_BUDGET if self.agent.command else DEFAULT_BUDGET

    @property
    def allocator_model(self) -> str | None:
        return self.allocator.model or next((model.handle for model in self.models), None)

    @property
    def allocator_name(self) -> str:
        return self.allocator.name or ("evoalloc" if self.allocator_model else "learned")

    @property
    def candidate_limit(self) -> int:
        units, per_unit = DEFAULT_BUDGET, CANDIDATES_PER_UNIT
        if self.agent.command and not (self.max_cost or self.max_tokens):
            units, per_unit = AGENT_BUDGET, AGENT_CANDIDATES_PER_UNIT
        return self.max_candidates or int(per_unit * (self.budget or self.full_evals or units))
