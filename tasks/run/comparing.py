"""The runs that make a comparison: which they are, which are left to do, and what they show."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from evoalloc_core.allocation.allocators import allocator_for
from evoalloc_core.analysis.compare.arms import Arm
from evoalloc_core.analysis.compare.curves import Curve
from evoalloc_core.analysis.compare.metrics import Comparison, compare
from evoalloc_core.base.direction import sign_of
from evoalloc_core.base.errors import BadInput
from evoalloc_core.base.journal import digest
from evoalloc_core.evaluation import snapshot
from evoalloc_core.problems.prepare import Prepared, prepare
from evoalloc_core.problems.problem import NATIVE
from evoalloc_core.settings.layers import Layer, combine
from evoalloc_core.settings.run import Settings
from storage.curves import completed, read_curves
from storage.damage import Damaged
from storage.store import Store
from tasks.run import problem_copy
from tasks.run.earlier_defaults import earlier_defaults, earlier_reading
from tasks.run.opening import slug, start
from tasks.run.resuming import resume
from tasks.run.session import Session
from tasks.run.state import SNAPSHOT, Definition, stored_state

_PLACE = {"workers", "dask"}
"""Where evaluations run, which a continued run takes from the latest command."""
_FREE = {"seed", "comparison", "arm", *_PLACE}
"""The settings that may differ between the runs of one arm."""
_ALIKE = Layer("a comparison", {"lag": 0, "search.growth": False})
"""So that by default its arms differ neither in timing nor in the size of their generations."""
_THEN = "the default when the comparison began"
_ADVICE = "Restore that, or start another comparison with --run-id NAME."


@dataclass(frozen=True)
class ComparisonPlan:
    store: Store
    name: str
    members: Mapping[str, Prepared]
    """By run id, seed after seed, so that a comparison that is cut short has whole pairs."""
    notes: Sequence[str]

    @property
    def first(self) -> Prepared:
        return next(iter(self.members.values()))

    def pending(self) -> list[str]:
        done = completed(self.store, list(self.members))
        return [run_id for run_id in self.members if run_id not in done]

    def open(self, run_id: str) -> Session:
        member = self.members[run_id]
        if self.store.exists(run_id):
            place = Layer("the comparison", member.settings.model_dump(include=_PLACE))
            return resume(self.store, run_id, [place])
        return start(self.store, run_id, member.problem, member.settings)

    def results(self) -> Comparison:
        curves = read_curves(self.store, list(self.members))
        if lost := sorted(self.members.keys() - curves.keys()):
            raise Damaged(f"The results need run {lost[0]}, which is damaged. Mend it, and compare again.")
        arms: dict[str, list[Curve]] = {}
        for run_id, member in self.members.items():
            arms.setdefault(member.settings.arm or "", []).append(curves[run_id])
        return compare(arms, sign_of(self.first.settings.direction))


def plan_comparison(
    store: Store,
    problem: str,
    arms: Sequence[Arm],
    seeds: int,
    *,
    name: str | None = None,
    config: Path | None = None,
    flags: Sequence[Layer] = (),
) -> ComparisonPlan:
    """Raises `BadInput` unless the runs that the store has under this name are of the same experiment."""
    flags = [Layer("the defaults", {"seed": 1}), *flags]

    read = partial(prepare, problem, config=config, defaults=[_ALIKE])

    @cache
    def prepared(arm: Arm | None, greedy: bool = False) -> Prepared:
        return read(flags=[*flags, *(arm.layers() if arm else ())], greedy=greedy)

    def name_with(defaults: Mapping[str, object]) -> str:
        return _name(read(flags=[Layer(_THEN, defaults), *flags], greedy=False))

    if name is None:
        name = _earlier_name(store, prepared(None), name_with) or _name(prepared(None))
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,49}", name):
        raise BadInput(f"{name!r} cannot name a comparison. Use up to 50 letters, digits, dots and dashes.")
    first, members = prepared(None).settings.seed or 0, {}
    combine([Layer("--seed", {"seed": first + seeds - 1})])
    stored = {r: stored_state(store, r).settings for r in store.run_ids() if r.startswith(f"{name}.")}
    begun = {r: Arm.parse(own.arm) for r, own in stored.items() if own.comparison == name and own.arm}
    if earlier := earlier_defaults(prepared(None), [stored[run_id] for run_id in begun]):
        flags = [Layer(_THEN, earlier), *flags]
        prepared.cache_clear()
    # A comparison that began with a model's archive for the built-in mutator goes on with it.
    greedy = not any(
        stored[run_id].search == prepared(arm).settings.search != prepared(arm, True).settings.search
        for run_id, arm in begun.items()
    )
    for seed in range(first, first + seeds):
        for arm in arms:
            own = prepared(arm, greedy)
            allocator_for(own.settings)
            settings = own.settings.model_copy(update={"seed": seed, "comparison": name, "arm": arm.label})
            members[_run_id(name, arm, seed)] = Prepared(own.problem, settings)
    for run_id, settings in stored.items():
        if run_id in begun:
            _require_intact(store, run_id, settings)
            _require_same(store, run_id, settings, prepared(begun[run_id], greedy))
        elif run_id in members:
            raise BadInput(f"Run {run_id} exists, and is no part of {name}. Give another --run-id.")
    return ComparisonPlan(store, name, members, prepared(None).notes)


def _earlier_name(
    store: Store, now: Prepared, name_with: Callable[[Mapping[str, object]], str]
) -> str | None:
    """That of a stored comparison which this command began under an `earlier_reading`."""
    if now.problem.style == NATIVE:
        return None
    prefix = f"{_stem(now)}-"
    for run_id in store.run_ids():
        if run_id.startswith(prefix):
            with suppress(BadInput, Damaged):
                run = stored_state(store, run_id).settings
                if (earlier := earlier_reading(now, run)) and name_with(earlier) == run.comparison:
                    return run.comparison
    return None


def _stem(shared: Prepared) -> str:
    return slug(shared.problem.name) or "compare"


def _name(shared: Prepared) -> str:
    """The same command gives the same name, whatever its allocators and seeds."""
    left_out: dict[str, Any] = dict.fromkeys(_FREE, True)
    if shared.settings.allocator.batch or shared.settings.preset:  # filled in, and not chosen
        left_out["allocator"] = {"batch"}
    settings = shared.settings.model_dump_json(exclude=left_out, exclude_defaults=True)
    return f"{_stem(shared)}-{digest(settings)[:6]}"


def _run_id(name: str, arm: Arm, seed: int) -> str:
    tag = f"-{digest(arm.label)[:6]}" if arm.assignments else ""
    return f"{name}.{arm.allocator}{tag}.{seed}"


def _require_intact(store: Store, run_id: str, settings: Settings) -> None:
    """Before any other run is paid for, as the results need them all."""
    store.require_resumable(run_id)
    folder = store.run_folder(run_id)
    problem_copy.require_intact(folder, Definition.load(folder), settings)


def _require_same(store: Store, run_id: str, stored: Settings, now: Prepared) -> None:
    before, after = (dict(_leaves(s.model_dump(mode="json", exclude=_FREE))) for s in (stored, now.settings))
    before["allocator.batch"] = bool(stored.allocator.batch)
    for key in {**before, **after}:
        if before.get(key) != after.get(key):
            raise BadInput(
                f"The comparison {stored.comparison} has `{key}` as {before.get(key)!r:.60} in run "
                f"{run_id}, and now it is {after.get(key)!r:.60}. {_ADVICE}"
            )
    kept = store.run_folder(run_id) / SNAPSHOT
    if changed := snapshot.changed_since(kept, now.problem.folder, ignoring=[*now.problem.redacted]):
        raise BadInput(
            f"{', '.join(changed[:5])} changed since the comparison {stored.comparison} began, so scores "
            f"would not be comparable. {_ADVICE}"
        )


def _leaves(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in values.items():
        yield from _leaves(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]
