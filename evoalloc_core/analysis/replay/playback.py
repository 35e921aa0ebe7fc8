"""Taking a trace through an allocator, which is shown only the results that it pays for."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from evoalloc_core.allocation.allocator import Brief
from evoalloc_core.allocation.allocators import allocator_for
from evoalloc_core.allocation.brief import brief_of
from evoalloc_core.allocation.driver import Desk
from evoalloc_core.analysis.replay.figures import Fate, Replayed
from evoalloc_core.analysis.replay.trace import Entry, Trace
from evoalloc_core.base.errors import BadInput
from evoalloc_core.base.journal import MemoryJournal
from evoalloc_core.budget.ledger import Budget, Ledger
from evoalloc_core.budget.meter import Meter
from evoalloc_core.evaluation.runner import UnitResult
from evoalloc_core.evaluation.trial import Cut
from evoalloc_core.models.gateway import Gateway
from evoalloc_core.models.request import Ask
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
    meter = Meter()
    settings = settings.model_copy(update={"description": settings.description or trace.description})
    plan = replace(trace.plan, look_size=settings.allocator.partial_size)
    desk = Desk(settings, plan, Budget(Ledger(), candidates=len(trace.entries)), _asking(settings, meter))
    briefing, fates = _Briefing(), list[Fate]()
    for batch in _rounds(trace.entries, settings.generation_size):
        briefs = [briefing.brief(entry, slot) for slot, entry in enumerate(batch)]
        tapes = [_Tape(entry) for entry in batch]
        if batch[0].parent_id is None:
            played = [_seed(desk, briefs[0], tapes[0])]
        else:
            played = [ep.play(tape.measure) for ep, tape in zip(desk.open(briefs), tapes, strict=True)]
        desk.close([case for case, _ in played if case], [row for _, rows in played for row in rows])
        fates += [tape.fate(case) for tape, (case, _) in zip(tapes, played, strict=True)]
    return Replayed(trace, fates, meter.tokens, desk.budget.spent.fallbacks)


def _seed(desk: Desk, brief: Brief, tape: "_Tape") -> tuple[Case | None, list[Row]]:
    try:
        return desk.seed(brief, tape.measure)
    except Cut:
        return None, []


def _asking(settings: Settings, meter: Meter) -> Callable[[int], Ask]:
    gateway = Gateway(settings.models, settings.provider, meter, api_base=settings.api_base)
    if allocator_for(settings).needs_model and settings.allocator_model:
        gateway.preflight([settings.allocator_model])
    return lambda number: gateway.bind(MemoryJournal(), number)


def _rounds(entries: Sequence[Entry], size: int) -> Iterator[list[Entry]]:
    """Batches in order. A seed is a round of its own."""
    batch: list[Entry] = []
    for entry in entries:
        if batch and (len(batch) == size or None in (entry.parent_id, batch[0].parent_id)):
            yield batch
            batch = []
        batch.append(entry)
    if batch:
        yield batch


@dataclass
class _Tape:
    """Stands in for the evaluator. At a unit that was never run, the episode ends with no outcome."""

    entry: Entry
    paid: list[int] = field(default_factory=list)
    cut: bool = False

    def measure(self, units: Sequence[int]) -> list[UnitResult]:
        if self.entry.failed:
            self.paid.append(units[0])
            return [UnitResult("error")]
        self.paid += units
        known = self.entry.unit_scores
        self.cut = any(unit not in known for unit in units)
        return [] if self.cut else [UnitResult("ok", known[unit]) for unit in units]

    def fate(self, case: Case | None) -> Fate:
        return Fate(self.entry, tuple(self.paid), self.cut, case)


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
