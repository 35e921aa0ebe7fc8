"""Taking a trace through an allocator, which is shown only the results that it pays for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from evoalloc_core.allocation.allocator import Brief
from evoalloc_core.allocation.allocators import allocator_for
from evoalloc_core.allocation.brief import brief_of
from evoalloc_core.allocation.conference import Conference
from evoalloc_core.allocation.driver import Driver, Knowledge, drive
from evoalloc_core.allocation.episode import start_seed
from evoalloc_core.allocation.outcome import case_of, rows_of
from evoalloc_core.allocation.siblings import Siblings
from evoalloc_core.analysis.replay.figures import Replayed, ReplayedEntry
from evoalloc_core.analysis.replay.trace import Entry, Trace
from evoalloc_core.base.errors import BadInput
from evoalloc_core.base.journal import MemoryJournal
from evoalloc_core.base.prompts import Prompts
from evoalloc_core.budget.meter import Meter
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.evaluation.runner import UnitResult
from evoalloc_core.evaluation.sandbox.aggregates import NAMES
from evoalloc_core.models.gateway import Gateway
from evoalloc_core.records.tables import Candidate, Case, Row
from evoalloc_core.settings.layers import Layer, combine, resolve
from evoalloc_core.settings.run import LIMITS, Settings

_DEFAULTS = Layer("the defaults", {"allocator": "learned", "generation_size": 1, "seed": 0})


def replay_settings(layers: Sequence[Layer] = ()) -> Settings:
    """Raises `BadInput` for what a replay could only ignore."""
    given = combine(layers)
    for name in (*LIMITS, "lag", "direction", "seed_from", "learn_from"):
        if getattr(given, name) != getattr(Settings(), name):
            raise BadInput(
                f"A replay follows its record from start to end, and takes no `{name}`. Leave it out."
            )
    if (aggregate := given.evaluation.aggregate) not in NAMES:
        raise BadInput(f"A replay runs no function {aggregate}(). Its aggregates: {', '.join(NAMES)}.")
    name = resolve([_DEFAULTS], layers).allocator_name
    # A model is named so that an allocator which cannot be replayed is not first told to get one.
    probe = combine([Layer("--allocator", {"allocator": name, "allocator.model": "any"})])
    if not allocator_for(probe).replayable:
        raise BadInput(
            f"The allocator {name} changes what is proposed, so a record cannot show what it would do. "
            "Try it with `evoalloc compare`."
        )
    settings = resolve([_DEFAULTS], layers)
    allocator_for(settings)
    return settings


def replay(trace: Trace, settings: Settings) -> Replayed:
    """`settings` are from `replay_settings`."""
    limits = {"budget": None, "full_evals": None, "max_candidates": len(trace.entries)}
    description = settings.description or trace.description
    settings = settings.model_copy(update={"description": description, **limits})
    meter, allocator = Meter(), allocator_for(settings)
    gateway = Gateway(settings.models, settings.provider, meter, api_base=settings.api_base)
    if allocator.needs_model and settings.allocator_model:
        gateway.preflight([settings.allocator_model])
    # A recording has scores, and no metrics.
    plan = replace(trace.plan, look_size=settings.allocator.partial_size, further={}, constraints=())
    if (aggregate := settings.evaluation.aggregate) != "mean":
        plan = replace(plan, aggregate=aggregate)
    driver = Driver(settings, plan, allocator, Prompts(settings.prompts))
    known, _ = driver.consolidate(Knowledge(), [], [], gateway.bind(MemoryJournal(), 0))
    briefing, fates = _Briefing(), list[ReplayedEntry]()
    for number, batch in enumerate(_generations(trace.entries, settings.generation_size), start=1):
        briefs = [briefing.brief(entry, slot) for slot, entry in enumerate(batch)]
        situation = driver.situation(number, known, gateway.bind(MemoryJournal(), number))
        seed = batch[0].parent_id is None
        episodes = [start_seed(situation, briefs[0])] if seed else driver.open(situation, briefs)
        cases, rows, siblings = list[Case](), list[Row](), Siblings(episodes)
        recordings, conference = [_Recording(entry, plan) for entry in batch], Conference(episodes)
        episodes = [
            drive(episode, recording.measure, siblings, conference=conference)
            for episode, recording in zip(episodes, recordings, strict=True)
        ]
        for episode, recording in zip(episodes, recordings, strict=True):
            episode = drive(conference.answer(episode), recording.measure, siblings)
            if case := None if seed and recording.cut else case_of(episode):
                cases.append(case)
                rows += rows_of(episode)
            fates.append(ReplayedEntry(recording.entry, tuple(recording.paid), recording.cut, case))
        if trace.timed:
            proposing = sum(entry.proposal_seconds or 0 for entry in batch)
            known = replace(known, ledger=known.ledger.plus(proposal_seconds=proposing))
        known, _ = driver.consolidate(known, cases, rows, situation.ask)
    return Replayed(trace, fates, meter.spent.tokens, known.ledger.fallbacks)


def _generations(entries: Sequence[Entry], size: int) -> Iterator[list[Entry]]:
    """Batches in order. A seed is a generation of its own."""
    batch: list[Entry] = []
    for entry in entries:
        if batch and (len(batch) == size or None in (entry.parent_id, batch[0].parent_id)):
            yield batch
            batch = []
        batch.append(entry)
    if batch:
        yield batch


@dataclass
class _Recording:
    """Replaces the evaluator. At a unit that was never run, the episode ends with no outcome."""

    entry: Entry
    plan: Plan
    paid: list[int] = field(default_factory=list)
    cut: bool = False

    def measure(self, units: Sequence[int]) -> list[UnitResult]:
        seconds = self.entry.seconds or 0.0
        if self.entry.failed:
            self.paid.append(units[0])
            return [UnitResult("error", seconds=seconds)]
        self.paid += units
        known = self.entry.unit_scores
        self.cut = any(unit not in known for unit in units)
        if self.cut:
            return []
        return [UnitResult("ok", known[unit], seconds=seconds * self.plan.work([unit])) for unit in units]


@dataclass
class _Briefing:
    """Remembers the text of earlier candidates, and none of their results."""

    _codes: dict[str | None, str | None] = field(default_factory=dict)
    _seen: set[str] = field(default_factory=set)

    def brief(self, entry: Entry, slot: int) -> Brief:
        before, text = self._codes.get(entry.parent_id), entry.code_hash or entry.code
        has_diff = before is not None and entry.code is not None
        candidate = Candidate(
            candidate_id=entry.id,
            generation=0,
            slot=slot,
            parent_id=entry.parent_id,
            code=entry.code if has_diff else None,
            model=entry.model,
            operator=entry.operator,
            description=entry.description,
        )
        brief, repeats = brief_of(candidate, before if has_diff else None), text in self._seen
        self._codes[entry.id] = entry.code
        if text:
            self._seen.add(text)
        return replace(brief, repeats=repeats, lines_changed=brief.lines_changed or entry.lines_changed)
