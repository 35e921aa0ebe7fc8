"""What an allocator is, and all that it is shown. No type here has a place for an unpaid or holdout score."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

from evoalloc_core.allocation.cases import CaseSource, History
from evoalloc_core.allocation.experience import Operation
from evoalloc_core.allocation.front import Front
from evoalloc_core.allocation.memory import Memory
from evoalloc_core.allocation.proof import Proof
from evoalloc_core.base.prompts import Prompts
from evoalloc_core.budget.limits import Budget
from evoalloc_core.budget.prices import Prices
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.evaluation.trial import Evidence
from evoalloc_core.models.request import Ask
from evoalloc_core.records.tables import Action, Case, DecidedBy, Selectivity, Strategy
from evoalloc_core.settings.allocator import AllocatorSettings


@dataclass(frozen=True, kw_only=True)
class Situation:
    """What an allocator knows of the search when a generation begins."""

    seed: int
    generation: int
    description: str
    plan: Plan
    settings: AllocatorSettings
    budget: Budget
    memory: Memory
    history: History
    best: Case | None
    """None while no program has a score."""
    model: str | None
    ask: Ask
    prompts: Prompts
    thresholds: tuple[float, ...] = ()
    """The problem's own gate after each stage."""
    codes: Mapping[str, str] = field(default_factory=dict)
    """The text of programs by id, where it is known."""
    reopens: bool = False
    """Whether denials can be reopened: the allocator says so, and the run is not under the paper's preset."""
    free_proposals: bool = False
    """Whether the built-in mutator proposes, and the limit on work comes long before that on proposals."""
    against_the_clock: bool = False
    """Whether time is all that counts: see `Pace.against_the_clock`. It is never so on steps."""
    prices: Prices = field(default_factory=Prices)
    """What proposals and decisions cost, in units of work."""
    scarcity: float = 1.0
    """A factor on the price of work: under 1 if the run will be out of proposals with work to spare."""
    agent_premium: float = 1.0
    """The list price of the allocator's tokens over that of the proposers', if it is higher."""
    needs_proof: bool = False
    """Whether a denial on steps or stages is overruled unless they predict the score."""
    proposal_tokens: int = 0
    """What this generation's proposals took, which `budget` does not hold yet."""
    lag: int = 0
    """How many generations before this one are missing from `history` and `budget`."""
    can_pause: bool = True
    """Whether an evaluation can wait for the others of its generation, and not lose its steps or stages."""
    front: Front | None = None
    """With several objectives, once a program has a score. A candidate that joins it is a new best."""

    @property
    def risk_is_unlimited(self) -> bool:
        """Whether a race may pass over any new best, to spend its work on fresh proposals."""
        return (self.free_proposals or self.against_the_clock) and self.settings.risk is None

    @cached_property
    def proof(self) -> Proof:
        return Proof(self.plan, self.history, self.best)

    def may_deny(self, evidence: Evidence) -> bool:
        """Whether a denial on this evidence would stand."""
        return not self.needs_proof or evidence.score is None or self.proof.allows(len(evidence.units))


@dataclass(frozen=True, kw_only=True)
class Brief:
    """A candidate, before any evaluation."""

    candidate_id: str
    slot: int
    parent_id: str | None
    description: str = ""
    operator: str = ""
    model: str | None = None
    diff: str = ""
    keywords: tuple[str, ...] = ()
    lines_changed: int = 0
    repeats: bool = False
    """Whether its text is that of an earlier candidate, and it reopens no case. A run screens those out."""
    reopens: str | None = None
    """The denied case of the same program, whose results are its first evidence."""
    reopened: int = 0
    """How many times this program has been denied before."""


@dataclass(frozen=True)
class Verdict:
    """One decision about a candidate."""

    action: Action
    reason: str
    units: tuple[int, ...] = ()
    """For `PARTIAL_EVAL`: the units to run next."""
    experience_ids: tuple[str, ...] = ()
    fallback: bool = False
    chance: float | None = None
    """That the candidate beats the best, if the allocator estimates that."""
    note: Mapping[str, Any] = field(default_factory=dict)
    """JSON values, kept in the case's `notes` for the allocator to learn from."""
    decider: DecidedBy | None = None
    """`model` or `code`. An allocator that needs no model can leave it out."""

    @classmethod
    def grant(cls, evidence: Evidence, reason: str) -> "Verdict":
        """Evaluate the candidate in full."""
        return cls("FULL_EVAL" if evidence.empty else "CONTINUE_TO_FULL", reason)

    @classmethod
    def deny(cls, evidence: Evidence, reason: str) -> "Verdict":
        """Evaluate it no further."""
        return cls("DISCARD" if evidence.empty else "STOP", reason)


class Allocator(ABC):
    """Decides how much evaluation a generation's candidates get. Many threads call it, so keep no state."""

    warms_up: ClassVar[bool] = False
    """Whether the first candidates are evaluated in full, whatever it decides."""
    explores: ClassVar[bool] = False
    """Whether some denied candidates are evaluated anyway, to audit the denials."""
    exploration_rate: ClassVar[float] = 0.3
    """Unless the settings give one."""
    needs_model: ClassVar[bool] = False
    replayable: ClassVar[bool] = True
    """False if it needs a say in what is proposed, which a recorded run cannot give it."""
    brood: ClassVar[int] = 1
    """If more than 1, a generation is this many proposals from one parent, of which one is evaluated."""
    races_siblings: ClassVar[bool] = False
    """Whether its evidence has `rivals`. A decision then waits for the generation's earlier candidates.
    Under `lag: auto` there are none: a copy of it decides, whose `situation.best` is the latest."""
    reopens: ClassVar[bool] = False
    """Whether a denied program gets a new episode when it is proposed again, or named by `reconsider`."""
    weighs_proposals: ClassVar[bool] = False
    """Whether it goes by what proposals cost. A model's are then limited by default: see `max_candidates`."""

    def __init__(self, situation: Situation) -> None:
        self.situation = situation

    def facing(self, briefs: Sequence[Brief]) -> "Allocator":
        """The allocator to decide on these candidates. Override it to compare them with each other first."""
        return self

    @abstractmethod
    def decide(self, brief: Brief, evidence: Evidence, strategy: Strategy | None) -> Verdict:
        """The next action, given the evidence that this strategy has asked for so far."""

    def reconsider(self) -> Sequence[str]:
        """The ids of cases in `history.denied()` that are worth another look, most promising first.

        It is asked, if it `reopens`, whenever a search would end with room left in its budget.
        """
        return ()

    def warming_up(self, memory: Memory) -> bool:
        return self.warms_up and memory.warming_up(self.situation.settings.warmup_limit)

    def exploration_probability(self, verdict: Verdict) -> float:
        """The chance that a candidate denied by this verdict is evaluated all the same."""
        rate = self.situation.settings.exploration_rate
        return self.exploration_rate if rate is None else rate


class Provisional(Verdict):
    """A verdict that is not acted on: the candidate waits, and is decided again after `Conferring.confer`."""


@dataclass(frozen=True)
class Doubt:
    """A candidate that waits, with its provisional verdict."""

    brief: Brief
    evidence: Evidence
    verdict: Verdict


class Conferring(Allocator):
    """An allocator that settles a generation's doubtful decisions together. See `conference`."""

    @abstractmethod
    def may_doubt(self, units: Sequence[int]) -> bool:
        """Whether a verdict on these units, or on more, can be `Provisional`."""

    @abstractmethod
    def confer(self, doubts: Sequence[Doubt]) -> Allocator:
        """The allocator that takes these candidates on from here. No verdict of its is provisional."""

    def notice(self) -> str | None:
        """What the user should be told of how it is deciding. A run shows only the first."""
        return None

    def warning(self) -> str | None:
        """As for `SelfEvolving`."""
        return None


class Postponed(Exception):
    """A revision cannot be afforded yet, and stays due."""


@dataclass(frozen=True)
class Draft:
    """A strategy that has no id yet."""

    selectivity: Selectivity
    text: str
    rationale: str = ""
    parameters: Mapping[str, Any] = field(default_factory=dict)


class SelfEvolving(Allocator):
    """An allocator that learns experiences and strategies. `consolidation` decides when it is asked."""

    warms_up = True
    explores = True
    back_tests: ClassVar[bool] = False
    """Whether it tests a strategy on past cases. If so it reflects after every generation, and its draft is
    put in force at once, with no contest."""
    revises_aside: ClassVar[bool] = False
    """Whether a search has it revise while the next generation is evaluated, and not after its own."""

    def may_revise(self) -> bool:
        """Whether a revision of the experiences or the strategy could still be of use."""
        return True

    @abstractmethod
    def first_strategy(self) -> Draft:
        """The strategy that a run starts with."""

    @abstractmethod
    def revise_experiences(self, memory: Memory, cases: CaseSource) -> Sequence[Operation]:
        """Changes to the experiences. Invalid ones are dropped."""

    @abstractmethod
    def reflect(self, memory: Memory, cases: CaseSource) -> Draft | None:
        """A challenger to the strategy in force."""

    def warning(self) -> str | None:
        """What the user should be told of its decisions so far. A run shows only the first."""
        return None
