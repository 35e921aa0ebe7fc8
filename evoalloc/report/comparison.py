"""What the page of a comparison shows: the figures of `evoalloc compare`, and mean curves."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from evoalloc.report.overview import Card
from evoalloc.report.packing import pack
from evoalloc_core.analysis.compare.bootstrap import Bootstrap
from evoalloc_core.analysis.compare.curves import Axis, Curve
from evoalloc_core.analysis.compare.headline import COST_NAMES, headline
from evoalloc_core.analysis.compare.metrics import ArmResult, compare
from evoalloc_core.analysis.savings import Currency, Tone, cost_in_words
from evoalloc_core.base.direction import sign_of
from evoalloc_core.base.text import amount, count, number
from storage.curves import read_curves
from storage.duck import literal
from storage.query import select
from storage.store import Store

_AXES: dict[Axis, str] = {
    "total_cost": "Total cost",
    "work": "Work",
    "full_evals": "Full evaluations",
    "tokens": "Tokens",
}
_POINTS = 200
_TONES: dict[str | None, Tone] = {"better": "good", "worse": "bad"}


def runs_of(store: Store, name: str) -> list[dict[str, Any]]:
    """The runs of a comparison in the order in which they began, so the reference is first."""
    sql = f"SELECT * EXCLUDE (config) FROM runs WHERE comparison = {literal(name)} ORDER BY started_at"
    return select(store, sql).records()


def comparison_page(store: Store, members: Sequence[Mapping[str, Any]]) -> tuple[str, dict[str, Any]]:
    """The name of a template, and what it shows."""
    curves = read_curves(store, [run["run_id"] for run in members if run["status"] == "completed"])
    arms: dict[str, list[Curve]] = {run["arm"]: [] for run in members}
    for run in members:
        if curve := curves.get(run["run_id"]):
            arms[run["arm"]].append(curve)
    direction, about = members[0]["direction"], {"problem": members[0]["problem"], "members": members}
    if not set.intersection(*({curve.seed for curve in own if curve.scores} for own in arms.values())):
        waiting = "There is nothing to compare until every allocator has a score on one seed."
        return "unfinished", about | {"headline": waiting, "cards": [], "charts": pack({})}
    results = compare(arms, sign_of(direction))
    paired = {arm: [curve for curve in own if curve.seed in results.seeds] for arm, own in arms.items()}
    axes = {axis: label for axis, label in _AXES.items() if axis in results.arms[0].to_match}
    ranked = sorted(results.arms, key=lambda arm: results.ranking.order.index(arm.arm))
    counted_in = results.currency and COST_NAMES[results.currency]
    curves_along = {axis: _mean_curves(paired, axis) for axis in axes}
    return "comparison", {
        **about,
        "direction": direction,
        "left_out": len(members) - len(arms) * len(results.seeds),
        "results": results,
        "axes": axes,
        "headline": headline(results, "“{}”".format),
        "counted_in": counted_in,
        "cards": [_card(arm, results.currency) for arm in ranked],
        "charts": pack({"curves": curves_along, "counted_in": counted_in}),
    }


def _card(arm: ArmResult, currency: Currency | None) -> Card:
    proposals = count(round(arm.spent["candidates"]), "proposal")
    total = f" Total cost: {cost_in_words(arm.spent['total_cost'], currency)}." if currency else ""
    note = f"Mean final score, for {amount(arm.spent['work'])} units of work and {proposals} a run.{total}"
    verdict = f"Against the reference: {arm.final.verdict}." if arm.final.verdict else "The reference."
    tone = _TONES.get(arm.final.verdict, "plain")
    return Card(arm.arm, number(arm.final.mean.value), f"{note} {verdict}", tone)


def _mean_curves(arms: Mapping[str, Sequence[Curve]], axis: Axis) -> list[dict[str, Any]]:
    """A run that has ended keeps its last score. There is no mean while a run has no score."""
    drawn = []
    for arm, curves in arms.items():
        steps = [
            np.array(
                [(getattr(point, axis), point.best) for point in curve.points if point.best is not None]
            ).T
            for curve in curves
        ]
        grid = np.linspace(max(at[0] for at, _ in steps), max(at[-1] for at, _ in steps), _POINTS)
        table = np.array([best[np.searchsorted(at, grid, "right") - 1] for at, best in steps])
        bootstrap = Bootstrap(len(curves))
        means = [vars(bootstrap.estimate(column)) for column in (bootstrap.weights @ table).T]
        drawn.append({"arm": arm, "x": grid.tolist(), "means": means})
    return drawn
