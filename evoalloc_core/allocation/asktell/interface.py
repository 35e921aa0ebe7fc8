"""`AskTell`: the caller evaluates, and each candidate that finishes ends a generation."""

import math
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any, Literal, Self, SupportsFloat, get_args

from evoalloc_core.allocation.allocators import allocator_for
from evoalloc_core.allocation.asktell.saved import InFlight, Saved
from evoalloc_core.allocation.asktell.step import Step
from evoalloc_core.allocation.brief import brief_of
from evoalloc_core.allocation.driver import Driver, Knowledge, drive
from evoalloc_core.allocation.episode import Episode, start_seed
from evoalloc_core.allocation.outcome import case_of, rows_of
from evoalloc_core.base.direction import sign_of
from evoalloc_core.base.errors import BadInput
from evoalloc_core.base.journal import MemoryJournal
from evoalloc_core.base.prompts import Prompts
from evoalloc_core.budget.ledger import Ledger
from evoalloc_core.budget.meter import Meter
from evoalloc_core.budget.reservation import Reservation
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.evaluation.planning import with_steps
from evoalloc_core.evaluation.results import failure, interpret
from evoalloc_core.evaluation.runner import UnitResult
from evoalloc_core.evaluation.sandbox.aggregates import NAMES
from evoalloc_core.evaluation.sandbox.reporting import as_number
from evoalloc_core.evaluation.trial import Evaluate
from evoalloc_core.models.gateway import Gateway
from evoalloc_core.models.request import Reply, Request
from evoalloc_core.records.tables import Candidate
from evoalloc_core.settings.evaluation import StepKind
from evoalloc_core.settings.keywords import keyword_layers, plain_data
from evoalloc_core.settings.layers import combine, resolve
from evoalloc_core.settings.run import Settings

_SETTINGS = (
    *("allocator", "models", "api_base", "provider", "prompts", "preset"),
    *("description", "direction", "seed", "budget", "full_evals", "max_candidates"),
    "evaluation.aggregate",
)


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
        steps: Literal["cases", "curve"] | None = None,
    ) -> None:
        """`instances` is how many make a full evaluation or, with `steps`, how many steps the seed takes.

        The rest are the settings of a run.
        """
        named = {"budget": budget, "direction": direction, "allocator": allocator, "model": model}
        keywords = {**named, "api_base": api_base, "description": description, "seed": seed}
        layers = keyword_layers(keywords, keywords, settings)
        given = combine(layers).model_dump(exclude_defaults=True)
        given |= {f"evaluation.{name}": value for name, value in given.pop("evaluation", {}).items()}
        if idle := given.keys() - _SETTINGS:
            raise BadInput(f"`{min(idle)}` is up to your own loop. AskTell takes: {', '.join(_SETTINGS)}.")
        self._set_up(resolve([], layers), instances, steps)

    @property
    def room(self) -> int:
        """How many more candidates may be offered now. Each in flight holds one unit of the budget."""
        with self._lock:
            held = sum(flight.known is not None for flight in self._flights.values())
            return min(self._driver.budget(self._known).reserving(Reservation(held, held)).left().values())

    @property
    def work(self) -> float:
        """Spent on finished candidates, in full evaluations."""
        return self._known.ledger.work

    @property
    def tokens(self) -> int:
        return self._meter.spent.tokens

    @property
    def best(self) -> Step | None:
        with self._lock:
            if not (case := self._driver.history.get(self._known.best_id)):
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
            return self._begin(code, None, "", seed=True)

    def offer(self, code: str, parent: str | None = None, *, description: str = "") -> Step:
        """A candidate, with the id of the one that it was made from. It may be done at once."""
        with self._lock:
            if not self.room:
                offered = any(flight.known for flight in self._flights.values())
                way_out = "Finish those in `pending` first" if offered else "The budget is spent"
                raise BadInput(f"There is no room for another candidate. {way_out}: check `room`.")
            return self._begin(code, parent, description, seed=False)

    def tell(self, step: Step, results: Iterable[object]) -> Step:
        """Report what an evaluator would return for each of `step.instances`, in order, up to a failure."""
        if isinstance(results, Mapping | str) or not isinstance(results, Iterable):
            raise BadInput("Give a list, with a result for each of `step.instances` in that order.")
        return self._tell(step, [interpret(plain_data(result)) for result in results])

    def report(self, step: Step, value: SupportsFloat | None) -> Step:
        """With `steps`: report the candidate's next one. Stop evaluating it if what comes back is `done`."""
        with self._lock:
            flight = self._stepping(step)
            if (unit := flight.wanted[0]) == self._instances:  # more steps than the seed took
                return step
            try:
                number = as_number(value)
            except TypeError as error:
                raise BadInput(str(error)) from None
            before = flight.results[unit - 1].score if unit else 0.0
            result = UnitResult("ok", number if math.isfinite(number) else before)
            return self._advance(replace(flight, results=flight.results | {unit: result}), step.code)

    def finish(self, step: Step, result: object) -> Step:
        """With `steps`: report what the evaluator returned, after however many of them."""
        with self._lock:
            flight, last = self._stepping(step), replace(interpret(plain_data(result)), ended=True)
            return self._advance(
                replace(flight, results=flight.results | {flight.wanted[0]: last}), step.code
            )

    def fail(self, step: Step, reason: str = "") -> Step:
        """Report that the candidate crashed. All of `step.instances` count as work."""
        wanted = self._waiting(step).wanted
        return self._tell(step, [failure("error", str(reason), 0.0)] * len(wanted))

    def to_json(self) -> str:
        """The whole state, with the candidates in flight."""
        with self._lock:
            return Saved(
                settings=self._settings,
                instances=self._instances,
                known=self._known,
                cases=list(self._driver.history.through(self._known.generation).all()),
                codes=self._codes,
                flights=list(self._flights.values()),
                replies={n: {k: dict(v) for k, v in j.entries().items()} for n, j in self._journals.items()},
                tokens=self.tokens,
                steps=self._driver.plan.steps,
            ).to_json()

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Goes on exactly as the saved object would have."""
        saved, self = Saved.from_json(text), cls.__new__(cls)
        self._set_up(saved.settings, saved.instances, saved.steps)
        self._known, self._codes, self._meter.spent = saved.known, saved.codes, Ledger(tokens=saved.tokens)
        self._driver.history.extend(saved.cases)
        self._journals = {number: MemoryJournal(entries) for number, entries in saved.replies.items()}
        self._flights = {flight.brief.candidate_id: flight for flight in saved.flights}
        return self

    def _set_up(self, settings: Settings, instances: int, steps: StepKind | None) -> None:
        if type(instances) is not int or instances < 1:
            raise BadInput("`instances` is how many make a full evaluation: give a whole number from 1.")
        if steps not in (None, *get_args(StepKind)):
            raise BadInput(f"`steps` is {steps!r:.60}. Give 'cases' or 'curve'.")
        if (aggregate := settings.evaluation.aggregate) not in NAMES:
            raise BadInput(f"AskTell runs no function {aggregate}(). Its aggregates: {', '.join(NAMES)}.")
        if not (kind := allocator_for(settings)).replayable:
            raise BadInput(f"The allocator {settings.allocator_name} steers the proposals. Use evolve().")
        self._settings, self._instances = settings, instances
        self._lock, self._meter = threading.RLock(), Meter()
        self._gateway = Gateway(settings.models, settings.provider, self._meter, api_base=settings.api_base)
        if kind.needs_model and settings.allocator_model:
            self._gateway.preflight([settings.allocator_model])
        self._codes, self._journals = dict[str, str](), dict[int, MemoryJournal]()
        self._flights, self._episodes = dict[str, InFlight](), dict[str, Episode]()
        sign, look = sign_of(settings.direction), settings.allocator.partial_size
        plan = Plan(instances, sign=sign, look_size=look, aggregate=aggregate)
        plan = with_steps(plan, steps, (1.0,) * instances + (0.0,)) if steps else plan
        self._driver = Driver(settings, plan, kind, Prompts(settings.prompts), proposes=False)
        self._known, _ = self._driver.consolidate(Knowledge(), [], [], partial(self._ask, 0))

    def _ask(self, generation: int, request: Request) -> Reply:
        # After a call that raised, the caller may come back with another candidate under the same id.
        journal = self._journals.setdefault(generation, MemoryJournal())
        return self._gateway.bind(journal, generation)(replace(request, about=request.user))

    def _begin(self, code: str, parent: str | None, description: str, *, seed: bool) -> Step:
        if not isinstance(code, str) or not isinstance(description, str):
            raise BadInput("A candidate's code and description are text.")
        if parent is not None and (not isinstance(parent, str) or parent not in self._codes):
            raise BadInput(f"There is no candidate {parent!r:.60}. Give the `id` of an earlier step.")
        same = [name for name, text in self._codes.items() if text == code]
        cases = map(self._driver.history.get, same)
        resumable = self._driver.reopens and not self._driver.plan.steps  # the caller's loop starts anew
        reopens = not seed and resumable and same and all(case and case.denied for case in cases)
        candidate = Candidate(
            candidate_id=f"c{len(self._codes)}",
            generation=self._known.generation + 1,
            slot=len(self._flights),
            parent_id=parent,
            code=code,
            operator="seed" if seed else "",
            description=description,
            reopens=same[-1] if reopens else None,
        )
        brief = brief_of(candidate, self._codes.get(parent or ""))
        brief = replace(brief, repeats=bool(same) and not reopens)
        return self._advance(InFlight(brief, None if seed else self._known), code)

    def _waiting(self, step: Step) -> InFlight:
        if not isinstance(step, Step):
            raise BadInput("Give the Step that add_seed, offer or tell returned.")
        flight = self._flights.get(step.id)
        if not flight or (flight.wanted, self._codes[step.id]) != (step.instances, step.code):
            raise BadInput(f"This step of {step.id} waits for no results. `pending` lists those that do.")
        return flight

    def _stepping(self, step: Step) -> InFlight:
        if not self._driver.plan.steps:
            raise BadInput(
                "This is for steps. Use tell(), or make the AskTell with steps='cases' or 'curve'."
            )
        return self._waiting(step)

    def _tell(self, step: Step, results: list[UnitResult]) -> Step:
        with self._lock:
            flight, failed = self._waiting(step), any(result.score is None for result in results)
            if len(results) > len(flight.wanted) or (len(results) < len(flight.wanted) and not failed):
                raise BadInput(f"{step.id} needs {len(flight.wanted)} results, and got {len(results)}.")
            told = flight.results | dict(zip(flight.wanted, results, strict=False))
            return self._advance(replace(flight, results=told), step.code)

    def _advance(self, flight: InFlight, code: str) -> Step:
        """Drive an episode as far as its results go. If that raises, nothing has changed."""
        name, results = flight.brief.candidate_id, flight.results

        def told(units: Sequence[int]) -> list[UnitResult] | None:
            known = [results[unit] for unit in takewhile(results.__contains__, units)]
            if len(known) == len(units) or any(each.is_last for each in known):
                return known
            # A failure ends it, even on an instance that only an earlier release would have asked for.
            return next(([*known, each] for each in results.values() if each.score is None), None)

        episode = (self._episodes.get(name) if flight.known else None) or self._open(flight)
        episode = drive(episode, told)
        if isinstance(episode.request, Evaluate):
            # An earlier release may have asked for the instances in another order.
            wanted = tuple(int(unit) for unit in episode.request.missing if unit not in results)
            self._codes[name], self._episodes[name] = code, episode
            self._flights[name] = replace(flight, wanted=wanted)
            return Step(id=name, code=code, instances=wanted)
        # Dated by its end, so that it stays hidden from the episodes that are open.
        case = replace(case_of(episode), generation=self._known.generation + 1)
        ask = partial(self._ask, case.generation)
        self._known, _ = self._driver.consolidate(self._known, [case], rows_of(episode), ask)
        self._codes[name] = code
        self._flights.pop(name, None)
        self._episodes.pop(name, None)
        live = {other.known.generation + 1 for other in self._flights.values() if other.known}
        self._journals = {number: journal for number, journal in self._journals.items() if number in live}
        return Step(
            id=name,
            code=code,
            score=case.score,
            failed=case.outcome == "invalid",
            new_best=self._known.best_id == name,
            reason=episode.sides[0].verdicts[-1].reason if episode.sides else "",
        )

    def _open(self, flight: InFlight) -> Episode:
        known = flight.known or self._known
        generation = known.generation + 1
        situation = self._driver.situation(generation, known, partial(self._ask, generation))
        if flight.known is None:
            return start_seed(situation, flight.brief)
        return self._driver.open(situation, [flight.brief])[0]
