"""Everything that a run records: a class for each table, a field for each column.

The store adds `run_id` and `created_at`. The docstrings are the tables' documentation.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Split = Literal["search", "holdout"]
Status = Literal["ok", "invalid", "error", "timeout"]
Action = Literal["FULL_EVAL", "PARTIAL_EVAL", "DISCARD", "CONTINUE_TO_FULL", "STOP"]
Cause = Literal["seed", "strategy", "warmup", "validation", "explore", "confirm", "holdout", "added"]
Outcome = Literal["invalid", "no_gain", "beat_parent", "new_best"]
DecidedBy = Literal["model", "code"]
Selectivity = Literal["low", "medium", "high"]
ChoiceTopic = Literal["model", "operator", "block", "failure", "island", "handover"]
RunStatus = Literal["running", "completed", "failed", "interrupted", "paused"]
SteeringKind = Literal["hint", "add", "pause"]
ALLOCATOR_ROLES = ("decision", "continuation", "experience_update", "strategy_update", "comparison")
"""The roles whose calls count as the cost of allocating."""
RECONSIDER = "reconsider"
"""The operator of a denied program that gets another look from leftover budget. It is no proposal."""
ADDED = "added"
"""The operator of a program that the user entered. It has no parent, and is no proposal."""
CODING_AGENT = "coding-agent"
"""What the tables and the settings call a coding agent, where they would name a model."""


class Row:
    """A row that a generation adds to a table. Only `Run` is replaced instead."""


@dataclass(frozen=True, kw_only=True)
class Run:
    """A run. Work and counts leave out seeds and the holdout. Tokens and cost cover every model call."""

    problem: str
    allocator: str
    seed: int
    direction: Literal["maximize", "minimize"]
    comparison: str | None = None
    """The name of the comparison that it is a part of."""
    arm: str | None = None
    """There, its allocator with any settings of its own, as given to `--allocators`."""
    status: RunStatus
    stop_reason: str | None = None
    """The limit that ended the run, `no_usable_proposals`, `keeps_failing` or `error`."""
    error: str | None = None
    seed_score: float | None = None
    best_id: str | None = None
    best_score: float | None = None
    front: tuple[str, ...] = ()
    """With several objectives: the programs of the Pareto front, by score, the best first."""
    noisy: bool = False
    """Whether scores were treated as noisy."""
    final_repeats: int = 0
    """How many fresh evaluations `best_score` is the mean of. With 0, it is the search's own score."""
    best_low: float | None = None
    """With `best_high`, a 90% interval for `best_score`."""
    best_high: float | None = None
    gain_low: float | None = None
    """With `gain_high`, a 90% interval for the gain over the seed, which is positive when better."""
    gain_high: float | None = None
    hidden_bests: int | None = None
    """About how many denied, unexplored candidates were new bests. Null if unknown, or still running."""
    hidden_low: int | None = None
    """With `hidden_high`, a 90% interval for `hidden_bests`."""
    hidden_high: int | None = None
    holdout_seed_score: float | None = None
    holdout_best_score: float | None = None
    generations: int = 0
    candidates: int = 0
    """Proposals, usable or not."""
    full_evals: int = 0
    work: float = 0.0
    tokens: int = 0
    cost: float | None = 0.0
    """US dollars; null if a model's price is unknown."""
    seconds: float = 0.0
    allocator_seconds: float | None = None
    """The allocator's processor time and its model's response time, added up. Null if not recorded."""
    waiting_seconds: float | None = None
    """About how many of its seconds `lag: auto` would have saved. Null if not recorded."""
    started_at: str
    """ISO 8601, UTC."""
    config: str
    """The settings, as JSON. Never holds a key."""


@dataclass(frozen=True, kw_only=True)
class GenerationSummary(Row):
    """A generation."""

    generation: int
    """Seeds are 0."""
    status: Literal["completed", "failed", "interrupted", "paused"]
    best_score: float | None = None
    """The best so far. Under `lag: auto`, it may lack a straggler's score, which the view `progress` has."""
    seconds: float = 0.0
    """What it added to the run's time: what it overlapped with the generation before is left out."""


@dataclass(frozen=True, kw_only=True)
class Candidate(Row):
    """A seed or a proposal, usable or not. With the operator `reconsider` it is a copy of a denied one, and
    with `added` a program that the user entered."""

    candidate_id: str
    """Unique within its run."""
    generation: int
    slot: int
    parent_id: str | None
    island: int = 0
    code: str | None
    """Null if the proposal held no usable edit."""
    model: str | None = None
    operator: str
    description: str = ""
    screen: str = "passed"
    """`passed`, or why not."""
    screen_detail: str = ""
    fingerprint: str | None = None
    """Equal for programs that differ only in comments and layout."""
    shape: str | None = None
    """Equal also if they differ in Python's local names, docstrings and plain annotations."""
    embedding: str | None = None
    """With `screen.embedding_model`: a unit vector, as base64 of little-endian 16-bit floats."""
    embedding_group: str | None = None
    """Equal for programs whose embeddings are compared: the same model, the same constants."""
    reopens: str | None = None
    """The denied candidate that it repeats. `code` is then that one's, to the letter."""


@dataclass(frozen=True, kw_only=True)
class Case(Row):
    """The episode of a candidate that passed the screen. It holds only what was paid for."""

    candidate_id: str
    generation: int
    slot: int
    parent_id: str | None
    description: str = ""
    operator: str = ""
    model: str | None = None
    keywords: tuple[str, ...] = ()
    """Words of the edit and its description, by which similar cases are found."""
    lines_changed: int = 0
    parent_score: float | None = None
    best_score: float | None = None
    """The best score at decision time."""
    strategy_id: str | None = None
    path: tuple[Action, ...] = ()
    """The incumbent's actions, in order."""
    challenger_id: str | None = None
    shadow_path: tuple[Action, ...] = ()
    partial_score: float | None = None
    partial_reference: float | None = None
    """The best program's score on the same part."""
    partial_work: float = 0.0
    """The work behind the incumbent's last action, including that of a case that it reopens."""
    chance: float | None = None
    """The allocator's last estimate that it beats the best, if it makes one."""
    notes: Mapping[str, Any] = field(default_factory=dict)
    """What the allocator noted at each step, to learn from."""
    cause: Cause | None = None
    """Why it got a full evaluation; null if it got none."""
    probability: float = 1.0
    """The chance, given the decisions, that its outcome would become known."""
    outcome: Outcome | None = None
    """Null if unknown. A failure on any instance is `invalid`."""
    score: float | None = None
    confirmations: int = 0
    """Fresh full evaluations of a would-be best. If there are any, the scores are their mean."""
    work: float = 0.0
    """Its own: what a case that it reopens paid for is counted there."""
    units: tuple[int, ...] = ()
    """The instances run without failure, in order; repeat r of instance i of n is r * n + i."""
    unit_scores: tuple[float, ...] = ()
    metrics: Mapping[str, Any] = field(default_factory=dict)
    """Of a full evaluation or, for a denial that can be reopened, of `units`."""
    feedback: str = ""
    returned: tuple[str, ...] = ()
    """With a function as `evaluation.aggregate`: what a full evaluation's instances returned, as JSON."""
    reopens: str | None = None
    """The denied case of the same program that this one supersedes, and whose `units` it starts with."""
    unit_feedback: tuple[str, ...] = ()
    """The feedback of each of `units`, shortened. Empty if none has any of its own."""
    call_seconds: float | None = None
    """Its longest call of the evaluator, which is what `evaluation.timeout` limits."""
    timed_out: bool = False
    violation: float | None = None
    """If it is `invalid` only for breaking constraints: by how much, each as a share of its bound."""
    margin: float | None = None
    """With several objectives: how far it was beyond the front, in units of the score. If that is positive
    it joined the front, which is what `new_best` then means."""
    unit_objectives: Mapping[str, Any] = field(default_factory=dict)
    """With several objectives: the values on `units` of each but the score."""

    @property
    def denied(self) -> bool:
        """Whether it was refused a full evaluation, and its outcome is unknown."""
        return self.outcome is None and self.path[-1:] in (("DISCARD",), ("STOP",))

    @property
    def reconsidered(self) -> bool:
        return self.reopens is not None and self.operator == RECONSIDER

    @property
    def added(self) -> bool:
        return self.parent_id is None and self.operator == ADDED


@dataclass(frozen=True, kw_only=True)
class Decision(Row):
    """One step of an episode."""

    candidate_id: str
    generation: int
    step: int
    strategy_id: str | None
    shadow: bool
    """True for the challenger's decisions."""
    action: Action
    reason: str
    experience_ids: tuple[str, ...] = ()
    fallback: bool = False
    """True if the allocator gave no usable answer."""
    chance: float | None = None
    """The estimate, at this step, that the candidate beats the best."""
    decider: DecidedBy | None = None
    """`model` if a model chose the action, and otherwise `code`. Null if not recorded."""


@dataclass(frozen=True, kw_only=True)
class Evaluation(Row):
    """One step of a candidate's evaluation."""

    candidate_id: str
    generation: int
    step: int
    fidelity: Literal["partial", "full"]
    cause: Cause
    status: Status
    score: float | None
    """Over every instance that the decision rests on, reused ones too."""
    work: float
    """Of this step alone. The holdout informs no decision, and is 0."""
    seconds: float
    """Its calls, plus any loading of the evaluator and any stages that had to be repeated first."""
    metrics: Mapping[str, Any]
    feedback: str


@dataclass(frozen=True, kw_only=True)
class InstanceResult(Row):
    """One instance run."""

    candidate_id: str
    generation: int
    split: Split
    instance: int
    """Its position in `instances()` or `holdout()`, or among stages or steps, from 0. After the last step
    comes the evaluator's result."""
    repeat: int
    status: Status
    score: float | None
    seconds: float


@dataclass(frozen=True, kw_only=True)
class Counterfactual(Row):
    """An exploration draw on a denied candidate."""

    candidate_id: str
    generation: int
    probability: float
    explored: bool
    score: float | None = None
    new_best: bool | None = None
    beat_parent: bool | None = None


@dataclass(frozen=True, kw_only=True)
class Experience(Row):
    """One version of an experience."""

    experience_id: str
    generation: int
    status: Literal["tentative", "active", "stale", "deleted"]
    applies_when: str
    tendency: str
    support: tuple[str, ...] = ()
    """Ids of the cases that bear it out, oldest first."""
    counter: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Strategy(Row):
    """A strategy, adopted or not. The row keeps its latest status."""

    strategy_id: str
    generation: int
    """When it was drafted."""
    selectivity: Selectivity
    text: str
    status: Literal["active", "challenger", "retired", "refused", "lapsed"]
    rationale: str = ""
    parameters: Mapping[str, Any] = field(default_factory=dict)
    """The numbers behind the text, for an allocator that has them."""


@dataclass(frozen=True, kw_only=True)
class Validation(Row):
    """A finished contest."""

    generation: int
    incumbent_id: str
    challenger_id: str
    adopted: bool
    decided_by: str
    """The first count that differed: `missed_bests`, `full_evals` or `partial_evals`. Or else `tie` or
    `lapsed`; in runs of `learned` with store format 1, also `past_cases`."""
    incumbent_counts: tuple[int, ...]
    challenger_counts: tuple[int, ...]
    candidate_ids: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class LlmCall(Row):
    """A request to a model, failed ones too."""

    generation: int
    candidate_id: str | None
    role: str
    model: str
    status: str
    """`ok`, or what went wrong."""
    input_tokens: int
    output_tokens: int
    cost: float | None
    """US dollars; null if unknown."""
    seconds: float
    prompt: str
    reply: str


@dataclass(frozen=True, kw_only=True)
class Choice(Row):
    """A decision on how to spend proposals."""

    generation: int
    candidate_id: str | None
    """The proposal that it led to. Null for a dropped failure, and for the relay's decisions."""
    question: ChoiceTopic
    chosen: str
    """For a failure: `repair`, `resample`, `escalate` or `drop`. Blocks count from 1."""
    probability: float
    """The chance that it had of being chosen."""
    reason: str
    failed_id: str | None = None
    """The failed candidate that it is about."""


@dataclass(frozen=True, kw_only=True)
class Steering(Row):
    """A hint, a program or a pause from the user. It is listed from the moment it is requested."""

    request_id: str
    """Later requests sort later."""
    kind: SteeringKind
    text: str = ""
    """The hint, or where the program came from."""
    replaces: bool = False
    """Whether this hint withdraws all earlier ones. With no text, that is all it does."""
    code: str | None = None
    """The added program."""
    requested_at: str
    """ISO 8601, UTC."""
    generation: int | None = None
    """The one in which it took effect. Null until that is committed or, for a pause, the run has stopped."""
    candidate_id: str | None = None
    """Of the added program."""
    result: str = ""
    """What became of the added program, in words."""


@dataclass(frozen=True, kw_only=True)
class Notice(Row):
    """Something that the user was told, or that was dropped."""

    generation: int
    kind: str
    text: str
