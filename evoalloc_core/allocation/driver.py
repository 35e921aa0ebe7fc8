"""The episode driver. A search, a replay and ask/tell all take their candidates through it."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from evoalloc_core.allocation.allocator import Allocator, Brief, Conferring, SelfEvolving, Situation, Verdict
from evoalloc_core.allocation.cases import CaseSource, History
from evoalloc_core.allocation.conference import Conference
from evoalloc_core.allocation.consolidation import Revised, learn, revise_aside
from evoalloc_core.allocation.episode import Confer, Decide, Episode, Side, start, step
from evoalloc_core.allocation.front import Front
from evoalloc_core.allocation.masking import masked
from evoalloc_core.allocation.memory import Memory
from evoalloc_core.allocation.siblings import Siblings
from evoalloc_core.base.prompts import Prompts
from evoalloc_core.budget.ledger import Ledger
from evoalloc_core.budget.limits import Budget
from evoalloc_core.budget.pacing import Pace
from evoalloc_core.evaluation.durations import Durations
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.evaluation.runner import UnitResult
from evoalloc_core.models.request import Ask
from evoalloc_core.records.tables import Case, Row
from evoalloc_core.settings.run import Settings


@dataclass(frozen=True)
class Knowledge:
    """What is known after a commit. With the cases up to then, it is all that decisions go by."""

    generation: int = -1
    """The highest of which anything is committed."""
    unfinished: Mapping[int, int] = field(default_factory=dict)
    """Under `lag: auto`: the generations up to that one that are still under way, each with the number of its
    cases that are committed already."""
    cases: int | None = None
    """How many are committed. An earlier release did not say, and committed generations in order."""
    ledger: Ledger = field(default_factory=Ledger)
    memory: Memory = field(default_factory=Memory)
    best_id: str | None = None
    noisy: bool = False
    """If so, only a confirmed score can make a new best."""
    durations: Durations = field(default_factory=Durations)
    front: tuple[str, ...] = ()
    """With several objectives: the ids of the front's members."""
    tolerances: tuple[float, ...] = ()
    """For each further objective, the share by which the seed has shown it to vary by chance."""

    def has_committed(self, generation: int) -> bool:
        return generation <= self.generation and generation not in self.unfinished

    def under_way(self, generation: int) -> int:
        """How many others this shows to be running beside that one."""
        return len(self.unfinished.keys() - {generation}) + max(0, generation - 1 - self.generation)

    def unfinished_after(self, generation: int, early: int | None) -> dict[int, int]:
        """`unfinished` once a generation commits `early` more cases ahead of the rest, or else ends."""
        after = {**self.unfinished, **dict.fromkeys(range(self.generation + 1, generation + 1), 0)}
        committed = after.pop(generation)
        return after if early is None else after | {generation: committed + early}


K = TypeVar("K", bound=Knowledge)


def unchanged(episode: Episode) -> Episode:
    return episode


def drive(
    episode: Episode,
    measure: Callable[[Sequence[int]], Sequence[UnitResult] | None] = lambda units: None,
    siblings: Siblings | None = None,
    before_waiting: Callable[[], None] = lambda: None,
    conference: Conference | None = None,
    update: Callable[[Episode], Episode] = unchanged,
) -> Episode:
    """Answer an episode's requests until it is over, or until `measure` has no results to give yet.

    With `siblings`, a decision may have to wait for them, and `before_waiting` is called first. With a
    `conference`, it also returns once the episode waits for that. Otherwise the episode has one to itself.
    `update` may change what the episode knows before each decision.
    """
    siblings, attended = siblings or Siblings(()), conference or Conference([episode])
    while True:
        if isinstance(episode.request, Decide):
            episode = update(episode)
        siblings.show(episode)
        attended.show(episode)
        if isinstance(request := episode.request, Decide):
            began = time.thread_time()
            verdict = _decide(episode, request.side, siblings, before_waiting)
            episode = step(replace(episode, seconds=episode.seconds + time.thread_time() - began), verdict)
        elif isinstance(request, Confer):
            if conference:
                return episode
            episode = attended.answer(episode)
        elif request and (results := measure(request.missing) if request.missing else ()) is not None:
            episode = step(episode, results)
        else:
            return episode


def _decide(episode: Episode, side: Side, siblings: Siblings, before_waiting: Callable[[], None]) -> Verdict:
    """Steps may be forged, so a denial that rests on a sibling's waits for that sibling's score."""

    def against(rivals: tuple[tuple[float, ...], ...]) -> Verdict:
        return side.allocator.decide(episode.brief, replace(side.evidence, rivals=rivals), side.strategy)

    units = side.evidence.units
    rivals = () if side.evidence.score is None else siblings.rivals(episode, units, before_waiting)
    verdict = against(rivals)
    if episode.trial.plan.steps and rivals and verdict.action == "STOP" and against(()).action != "STOP":
        return against(siblings.winners(episode, units, before_waiting))
    return verdict


@dataclass(frozen=True)
class Driver:
    """Opens a generation's episodes and, once they have been driven to their end, learns from them."""

    settings: Settings
    plan: Plan
    allocator: type[Allocator]
    prompts: Prompts
    history: History = field(default_factory=History)
    codes: Mapping[str, str] = field(default_factory=dict)
    free_proposals: bool = False
    workers: int = 1
    holdout_work: float = 0.0
    agent_premium: Callable[[], float] = lambda: 1.0
    """Asked for only once there is something to decide, as prices take seconds to load."""
    proposes: bool = True
    """False if the caller brings the candidates, so that a model is there only to allocate."""

    @property
    def reopens(self) -> bool:
        return self.allocator.reopens and not self.settings.preset and not self.plan.by_function

    def pace(self, known: Knowledge) -> Pace:
        # A run that has no `allocator.batch` was begun by a release that did not limit proposals so.
        guarded = (
            self.proposes and self.allocator.weighs_proposals and self.settings.allocator.batch is not None
        )
        return Pace(self.settings, known.ledger, self.workers, guarded, self.holdout_work)

    def is_against_the_clock(self, pace: Pace) -> bool:
        return pace.against_the_clock and not self.plan.steps

    def budget(self, known: Knowledge) -> Budget:
        limits = self.settings
        candidates = limits.max_candidates or self.pace(known).candidate_limit * self.allocator.brood
        return Budget(known.ledger, limits.budget, limits.full_evals, candidates)

    def history_of(self, known: Knowledge) -> History:
        return self.history.through(known.generation, known.cases)

    def front(self, known: Knowledge) -> Front:
        return Front(self.plan, tuple(filter(None, map(self.history.get, known.front))), known.tolerances)

    def situation(self, generation: int, known: Knowledge, ask: Ask) -> Situation:
        pace, gpu = self.pace(known), self.settings.sandbox.gpu or self.settings.dask.resources
        return Situation(
            seed=self.settings.seed or 0,
            generation=generation,
            description=self.settings.description,
            plan=replace(self.plan, seconds=known.durations.relative),
            settings=self.settings.allocator,
            budget=self.budget(known),
            memory=known.memory,
            history=self.history_of(known),
            best=self.history.get(known.best_id),
            model=self.settings.allocator_model,
            ask=ask,
            prompts=self.prompts,
            thresholds=self.settings.evaluation.thresholds,
            codes=self.codes,
            reopens=self.reopens,
            free_proposals=self.free_proposals,
            against_the_clock=self.is_against_the_clock(pace),
            prices=pace.prices,
            scarcity=pace.scarcity,
            agent_premium=self.agent_premium() if generation else 1.0,
            lag=known.under_way(generation),
            can_pause=not (gpu and self.plan.staged),
            front=self.front(known) if known.front else None,
            # On stages, the baselines and the paper's method stay as they are defined.
            needs_proof=bool(self.plan.steps)
            or (self.plan.staged and self.allocator.explores and not self.settings.preset),
        )

    def open(self, situation: Situation, briefs: Sequence[Brief]) -> list[Episode]:
        """An episode for each candidate, waiting for its first decision."""
        briefs = [replace(each, reopened=len(situation.history.episodes_of(each.reopens))) for each in briefs]
        allocator = self.allocator(masked(situation)).facing(briefs)
        return [start(allocator, situation, brief) for brief in briefs]

    def reconsider(self, situation: Situation) -> Sequence[str]:
        return self.allocator(masked(situation)).reconsider() if situation.reopens else ()

    def warnings(self, situation: Situation) -> dict[str, str | None]:
        """What the allocator has to tell the user, by topic."""
        if not issubclass(self.allocator, SelfEvolving | Conferring):
            return {}
        allocator = self.allocator(masked(situation))
        notice = allocator.notice() if isinstance(allocator, Conferring) else None
        return {"allocator": allocator.warning(), "allocator_cost": notice}

    def revise_aside(self, situation: Situation, *, its_turn: bool) -> Revised | None:
        """For `consolidate`: the revision that is due as a generation begins, if the allocator works so."""
        if not (issubclass(self.allocator, SelfEvolving) and self.allocator.revises_aside):
            return None
        return revise_aside(self.allocator(masked(situation))) if its_turn else Revised()

    def consolidate(
        self,
        before: K,
        cases: Sequence[Case],
        rows: Sequence[Row],
        ask: Ask,
        source: CaseSource | None = None,
        revised: Revised | None = None,
        *,
        generation: int | None = None,
        early: bool = False,
    ) -> tuple[K, list[Row]]:
        """What is known after a generation, by default the next, and the rows of what the allocator learned.

        The allocator reads the run's cases from `source`, or else from the history. With `revised`, it is
        asked for no other revision. If `early`, the generation has more cases to come. After a failure, this
        can be called again.
        """
        generation = before.generation + 1 if generation is None else generation
        best, known = self.history.get(before.best_id), len(self.history_of(before))
        self.history.put(known, cases)
        for case in cases:
            trusted = case.confirmations or not before.noisy or best is None
            if trusted and self.plan.beats(case.score, best.score if best else None):
                best = case
        ledger, best_id = before.ledger.after([*cases, *rows]), best.candidate_id if best else None
        after = replace(
            before,
            generation=max(generation, before.generation),
            unfinished=before.unfinished_after(generation, len(cases) if early else None),
            cases=known + len(cases),
            ledger=ledger,
            best_id=best_id,
        )
        after = self.with_front(after, cases) if self.plan.further and best else after
        after = replace(after, durations=before.durations.after(self.plan, rows))
        allocator = self.allocator(masked(self.situation(generation, after, ask)))
        memory, learned = learn(allocator, before.memory, cases, source or self.history, revised)
        return replace(after, memory=memory), learned

    def with_front(self, known: K, cases: Iterable[Case]) -> K:
        """The best program is the front's first member. A score that beats it unconfirmed stays out."""
        best = self.history.get(known.best_id)
        assert best is not None
        trusted = (case for case in cases if not self.plan.beats(case.score, best.score))
        front = self.front(known).including([best]).including(trusted)
        ids = tuple(member.candidate_id for member in front.members)
        return replace(known, front=ids, best_id=ids[0])
