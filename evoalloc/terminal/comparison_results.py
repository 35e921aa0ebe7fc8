"""The results of a comparison: tables, then a verdict in plain words."""

import math
from collections.abc import Callable, Iterator, Mapping

from rich.console import Console
from rich.table import Table
from rich.text import Text

from evoalloc.terminal.parts import figures_table, saving_in_words
from evoalloc_core.analysis.compare.bootstrap import ENOUGH_SEEDS, Conclusion, Interval
from evoalloc_core.analysis.compare.curves import ENDINGS, Axis
from evoalloc_core.analysis.compare.metrics import ArmResult, Comparison, Reach
from evoalloc_core.base.text import amount, count, duration, number, plain

_COSTS: dict[Axis, str] = {"work": "work", "full_evals": "evals", "tokens": "tokens"}
_STYLES = {"better": "green", "worse": "red"}


def print_results(results: Comparison, console: Console) -> None:
    names = {
        arm.arm.partition(":")[0] + (f"#{n}" if ":" in arm.arm else ""): arm
        for n, arm in enumerate(results.arms, 1)
    }
    reference = next(iter(names))
    sections = {"Scores": _scores(names)}
    if results.target != results.start:
        target, near = number(results.target), number(results.near_target)
        matched = {name: arm.to_match for name, arm in names.items()}
        nearly = {name: arm.to_nearly_match for name, arm in names.items()}
        sections[f"To reach {target}, the mean final score of {reference}"] = _costs(matched)
        sections[f"To reach {near}, 95% of its gain from {number(results.start)}"] = _costs(nearly)
    sections["An average run"] = _totals(names)
    for title, table in sections.items():
        console.print(Text(f"\n{title}", "bold"), table, sep="\n")
    console.print()
    for name, arm in names.items():
        if name != arm.arm:
            console.print(Text(plain(f"{name} is {arm.arm}"), "dim"))
    seeds = count(len(results.seeds), "seed")
    console.print(Text(f"Means over {seeds}, with 95% bootstrap intervals, paired by seed.", "dim"))
    for sentence in _conclusions(results, names):
        console.print(Text(sentence))


def _scores(names: Mapping[str, ArmResult]) -> Table:
    table = figures_table("", "allocator", "mean", "interval", "ahead by", "verdict", left=(0, 1, 3, 5))
    for field in ("final", "holdout", "area"):
        scores = {name: score for name, arm in names.items() if (score := getattr(arm, field))}
        for n, (name, score) in enumerate(scores.items()):
            ahead = f"{score.advantage.value:+.3g}" if score.advantage else ""
            mean = _figure(score.mean, lambda value: f"{value:.5g}")
            table.add_row("" if n else field, name, *mean, ahead, _verdict(score.verdict))
    return table


def _costs(names: Mapping[str, Mapping[Axis, Reach]]) -> Table:
    table = figures_table("", "allocator", "cost", "interval", "saved", "", "verdict", left=(0, 1, 3, 5, 6))
    for axis, label in _COSTS.items():
        reaches = {name: costs[axis] for name, costs in names.items() if axis in costs}
        for n, (name, reach) in enumerate(reaches.items()):
            saved = _figure(reach.saving, _share) if reach.saving else ("", "")
            cost = _figure(reach.cost, _abbreviated)
            table.add_row("" if n else label, name, *cost, *saved, _verdict(reach.verdict))
    return table


def _totals(names: Mapping[str, ArmResult]) -> Table:
    table = figures_table("allocator", "work", "proposals", "time", *ENDINGS.values())
    for name, arm in names.items():
        spent = (
            _abbreviated(arm.spent["work"]),
            _abbreviated(arm.spent["candidates"]),
            duration(arm.spent["seconds"]),
        )
        table.add_row(name, *spent, *map(_share, arm.paths.values()))
    return table


def _conclusions(results: Comparison, names: Mapping[str, ArmResult]) -> Iterator[str]:
    reference, *others = names
    if results.target == results.start:
        yield f"{reference} never improved on the seed, so there is no score to reach. Raise --budget."
    for name in others:
        if (reach := names[name].to_match["work"]).saving:
            noise = ", which is within noise" * (reach.verdict == "within noise")
            yield f"{saving_in_words(name, reference, reach.saving.value)}{noise}."
    if len(results.seeds) < ENOUGH_SEEDS:
        yield f"It takes {ENOUGH_SEEDS} seeds to tell a difference from noise. Raise --seeds to add some."


def _figure(estimate: Interval, spell: Callable[[float], str]) -> tuple[str, Text]:
    if estimate.low is None or estimate.high is None:
        return spell(estimate.value), Text()
    return spell(estimate.value), Text(f"[{spell(estimate.low)}, {spell(estimate.high)}]", "dim")


def _verdict(verdict: Conclusion | None) -> Text:
    return Text() if verdict in (None, "too few seeds") else Text(verdict, _STYLES.get(verdict, ""))


def _abbreviated(value: float) -> str:
    if 1e4 <= value < math.inf:
        return f"{value / 1e6:.1f}M" if value >= 1e6 else f"{value / 1e3:.0f}k"
    return amount(value)


def _share(value: float) -> str:
    return "–" if math.isinf(value) else f"{value:.0%}"
