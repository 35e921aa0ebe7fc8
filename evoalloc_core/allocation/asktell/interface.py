"""An allocator for someone else's search loop."""

import hashlib
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from evoalloc_core.allocation.allocators import allocator_for
from evoalloc_core.allocation.asktell.saved import Flight, RewindableDesk, Saved
from evoalloc_core.allocation.brief import brief_of
from evoalloc_core.allocation.episode import Episode
from evoalloc_core.base.direction import sign_of
from evoalloc_core.base.errors import BadInput
from evoalloc_core.base.journal import MemoryJournal
from evoalloc_core.budget.ledger import Budget, Ledger
from evoalloc_core.budget.meter import Meter
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.evaluation.results import failure, interpret
from evoalloc_core.evaluation.runner import UnitResult
from evoalloc_core.models.gateway import Gateway
from evoalloc_core.models.request import Ask, Reply, Request
from evoalloc_core.records.tables import Candidate, Case, Decision, Row
from evoalloc_core.settings.keywords import keyword_layers, plain_data
from evoalloc_core.settings.layers import combine, resolve
from evoalloc_core.settings.run import Settings

_SETTINGS = (
    *("allocator", "models", "api_base", "provider", "prompts", "preset"),
    *("description", "direction", "seed", "budget", "full_evals", "max_candidates"),
)


@dataclass(frozen=True, kw_only=True)
class Step:
    """Where a candidate stands: what to evaluate next, or how it ended."""

    id: str
    code: str
    instances: tuple[int, ...] = ()
    """The instances to evaluate next, by position from 0."""
    score: float | None = None
    """Only after a full evaluation with no failure."""
    failed: bool = False
    new_best: bool = False
    """Whether it beat everything that finished before it."""
    reason: str = ""
    """For the allocator's last decision, once it is done."""

    @property
    def done(self) -> bool:
        return not self.instances


class _Wanted(Exception):
    """Pauses an episode at the units, its arguments, that have no result yet."""


class AskTell:
    """Says how much of each candidate to evaluate. Thread-safe; a call that raises can be made again."""

    def __init__(
        self,
        instances: int = 1,
        *,
        budget: float | None = None,
        direction: Literal["maximize", "minimize"] | None = None,
        allocator: str | None = None,
        model: str | None = None,
        api_base: str | None = None,
        description: str | None = None,
        seed: int | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        """`instances` is how many make a full evaluation. The rest are the settings of a run."""
        named = {"budget": budget, "direction": direction, "allocator": allocator, "model": model}
        keywords = {**named, "api_base": api_base, "description": description, "seed": seed}
        layers = keyword_layers(keywords, keywords, settings)
        if idle := combine(layers).model_dump(exclude_defaults=True).keys() - _SETTINGS:
            raise BadInput(f"`{min(idle)}` is up to your own loop. AskTell takes: {', '.join(_SETTINGS)}.")
        self._set_up(resolve([], layers), instances)

    @property
    def room(self) -> int:
        """How many more candidates may be offered now. Each in flight holds one unit of the budget."""
        with self._lock:
            return min(self._desk.budget.reserving(len(self._episodes)).left().values())

    @property
    def work(self) -> float:
        """Spent on finished candidates, in full evaluations."""
        return self._desk.budget.spent.work

    @property
    def tokens(self) -> int:
        return self._meter.tokens

    @property
    def best(self) -> Step | None:
        with self._lock:
            if not (case := self._desk.best):
                return None
            code = self._codes[case.candidate_id]
            return Step(id=case.candidate_id, code=code, score=case.score, new_best=True)

    @property
    def pending(self) -> list[Step]:
        """The candidates in flight, oldest first."""
        with self._lock:
            return [Step(id=i, code=self._codes[i], instances=f.wanted) for i, f in self._flights.items()]

    def add_seed(self, code: str) -> Step:
        """A starting program. It is evaluated in full, outside the budget."""
        with self._lock:
            return self._advance(self._flight(code, None, "", seed=True), code, None)

    def offer(self, code: str, parent: str | None = None, *, description: str = "") -> Step:
        """A candidate, with the id of the one that it was made from. It may be done at once."""
        with self._lock:
            if not self.room:
                way_out = "Finish those in `pending` first" if self._episodes else "The budget is spent"
                raise BadInput(f"There is no room for another candidate. {way_out}: check `room`.")
            flight = self._flight(code, parent, description, seed=False)
            return self._advance(flight, code, self._desk.open([flight.brief])[0])

    def tell(self, step: Step, results: Iterable[object]) -> Step:
        """Report what an evaluator would return for each of `step.instances`, in order, up to a failure."""
        if isinstance(results, Mapping | str) or not isinstance(results, Iterable):
            raise BadInput("Give a list, with a result for each of `step.instances` in that order.")
        return self._report(step, [interpret(plain_data(result)) for result in results])

    def fail(self, step: Step, reason: str = "") -> Step:
        """Report that the candidate crashed. All of `step.instances` count as work."""
        wanted = self._waiting(step).wanted
        return self._report(step, [failure("error", str(reason), 0.0)] * len(wanted))

    def to_json(self) -> str:
        """The whole state, with the candidates in flight."""
        with self._lock:
            return Saved(
                settings=self._settings,
                instances=self._instances,
                standing=self._desk.standing,
                cases=self._cases,
                codes=self._codes,
                flights=list(self._flights.values()),
                replies={n: {k: dict(v) for k, v in j.entries().items()} for n, j in self._journals.items()},
                tokens=self.tokens,
            ).to_json()

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Goes on exactly as the saved object would have."""
        saved, self = Saved.from_json(text), cls.__new__(cls)
        self._set_up(saved.settings, saved.instances)
        self._cases, self._codes = saved.cases, saved.codes
        self._journals = {number: MemoryJournal(entries) for number, entries in saved.replies.items()}
        self._meter.add(saved.tokens, None)
        for flight in saved.flights:
            self._flights[flight.brief.candidate_id] = flight
            if flight.opened:
                self._desk.rewind(flight.opened, saved.cases)
                (self._episodes[flight.brief.candidate_id],) = self._desk.open([flight.brief])
        self._desk.rewind(saved.standing, saved.cases)
        return self

    def _set_up(self, settings: Settings, instances: int) -> None:
        if type(instances) is not int or instances < 1:
            raise BadInput("`instances` is how many make a full evaluation: give a whole number from 1.")
        if not (kind := allocator_for(settings)).replayable:
            raise BadInput(f"The allocator {settings.allocator_name} steers the proposals. Use evolve().")
        self._settings, self._instances = settings, instances
        self._lock, self._meter = threading.RLock(), Meter()
        self._gateway = Gateway(settings.models, settings.provider, self._meter, api_base=settings.api_base)
        if kind.needs_model and settings.allocator_model:
            self._gateway.preflight([settings.allocator_model])
        self._cases, self._codes, self._journals = list[Case](), dict[str, str](), dict[int, MemoryJournal]()
        self._flights, self._episodes = dict[str, Flight](), dict[str, Episode]()
        plan = Plan(instances, sign=sign_of(settings.direction), look_size=settings.allocator.partial_size)
        budget = Budget(Ledger(), settings.budget, settings.full_evals, settings.candidate_limit)
        self._desk = RewindableDesk(settings, plan, budget, self._asking)

    def _asking(self, number: int) -> Ask:
        def ask(request: Request) -> Reply:
            # After a call that raised, the caller may come back with another candidate under the same id.
            digest = hashlib.sha256(request.user.encode(errors="replace")).hexdigest()[:16]
            journal = self._journals.setdefault(number, MemoryJournal())
            return self._gateway.bind(journal, number)(replace(request, key=f"{request.key}/{digest}"))

        return ask

    def _flight(self, code: str, parent: str | None, description: str, *, seed: bool) -> Flight:
        if not isinstance(code, str) or not isinstance(description, str):
            raise BadInput("A candidate's code and description are text.")
        if parent is not None and (not isinstance(parent, str) or parent not in self._codes):
            raise BadInput(f"There is no candidate {parent!r:.60}. Give the `id` of an earlier step.")
        candidate = Candidate(
            candidate_id=f"c{len(self._codes)}",
            generation=self._desk.round,
            slot=len(self._flights),
            parent_id=parent,
            code=code,
            operator="seed" if seed else "",
            description=description,
        )
        brief = brief_of(candidate, self._codes.get(parent or ""))
        opened = None if seed else self._desk.standing
        return Flight(replace(brief, repeats=code in self._codes.values()), opened)

    def _waiting(self, step: Step) -> Flight:
        if not isinstance(step, Step):
            raise BadInput("Give the Step that add_seed, offer or tell returned.")
        flight = self._flights.get(step.id)
        if not flight or (flight.wanted, self._codes[step.id]) != (step.instances, step.code):
            raise BadInput(f"This step of {step.id} waits for no results. `pending` lists those that do.")
        return flight

    def _report(self, step: Step, results: list[UnitResult]) -> Step:
        with self._lock:
            flight, failed = self._waiting(step), any(result.score is None for result in results)
            if len(results) > len(flight.wanted) or (len(results) < len(flight.wanted) and not failed):
                raise BadInput(f"{step.id} needs {len(flight.wanted)} results, and got {len(results)}.")
            known = flight.results | dict(zip(flight.wanted, results, strict=False))
            return self._advance(replace(flight, results=known), step.code, self._episodes.get(step.id))

    def _advance(self, flight: Flight, code: str, episode: Episode | None) -> Step:
        """Play the episode from its start, as far as its results go."""
        name = flight.brief.candidate_id

        def measure(units: Sequence[int]) -> list[UnitResult]:
            if known := [flight.results[unit] for unit in units if unit in flight.results]:
                return known
            raise _Wanted(*map(int, units))

        try:
            case, rows = episode.play(measure) if episode else self._desk.seed(flight.brief, measure)
        except _Wanted as wanted:
            self._codes[name], self._flights[name] = code, replace(flight, wanted=wanted.args)
            if episode:
                self._episodes[name] = episode
            return Step(id=name, code=code, instances=wanted.args)
        self._close(case, rows)
        self._codes[name] = code
        reasons = [row.reason for row in rows if isinstance(row, Decision) and not row.shadow]
        return Step(
            id=name,
            code=code,
            score=case.score,
            failed=case.outcome == "invalid",
            new_best=self._desk.standing.best_id == name,
            reason=reasons[-1] if reasons else "",
        )

    def _close(self, case: Case, rows: list[Row]) -> None:
        """Each finished candidate ends a round."""
        before = self._desk.standing
        # Dated by its end, so that it stays hidden from the episodes that are open.
        case = replace(case, generation=before.round)
        try:
            self._desk.close([case], rows)
        except BaseException:
            self._desk.rewind(before, self._cases)
            raise
        self._cases.append(case)
        self._flights.pop(case.candidate_id, None)
        self._episodes.pop(case.candidate_id, None)
        live = {flight.opened.round for flight in self._flights.values() if flight.opened}
        self._journals = {number: journal for number, journal in self._journals.items() if number in live}
