"""A row of the view `savings`, and the words in which the summary, the report and the artifact tell it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal

from evoalloc_core.allocation.cases import PROGRAM_FATES as PROGRAM_FATES, fate_of as fate_of
from evoalloc_core.base.text import amount, count, duration, money

Currency = Literal["work", "dollars", "tokens", "seconds"]
Tone = Literal["good", "doubtful", "bad", "plain"]

_HEADINGS: dict[Currency, str] = {
    "work": "Units of work",
    "dollars": "Money",
    "tokens": "Tokens",
    "seconds": "Time, added up",
}
_ROWS = {
    "proposals": "Proposals",
    "evaluation": "Evaluation",
    "allocation": "Allocation",
    "evaluate_all": "Evaluating every candidate (estimate)",
    "net_saved": "Saved, less allocation",
}


@dataclass(frozen=True)
class Costs:
    """A run's figures in one currency. None is unknown."""

    proposals: float | None
    evaluation: float | None
    allocation: float | None
    evaluate_all: float | None
    """What evaluation would have cost, had every candidate been evaluated in full."""
    net_saved: float | None

    @property
    def saved(self) -> float | None:
        """Before the allocator's own cost."""
        if self.evaluate_all is None or self.evaluation is None:
            return None
        return self.evaluate_all - self.evaluation


@dataclass(frozen=True)
class Finding:
    """An answer in a few words, and the sentence that explains it."""

    figure: str
    sentence: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Savings:
    """What a run spent, what allocation saved, and what that may have lost."""

    row: Mapping[str, Any]

    @property
    def currency(self) -> Currency:
        currency: Currency = self.row["currency"]
        return currency

    def costs(self, currency: Currency) -> Costs:
        return Costs(*(self.row[f"{each.name}_{currency}"] for each in fields(Costs)))

    def fates(self) -> str:
        """As in `9 proposed: 2 evaluated in full, 7 stopped early`."""
        return f"{self.row['proposals']:,} proposed: {fates_in_words(self.row)}".removesuffix(": ")

    def facts(self) -> Iterator[tuple[str, str]]:
        """Labels and texts: what was spent on each part, whether allocation paid, and what it missed."""
        if spent := self._amounts("proposals", "model"):
            yield "Proposals", spent
        if spent := self._amounts("evaluation", "worker"):
            yield "Evaluation", spent
        if self.costs("work").saved:
            yield "", f"every candidate in full would take about {self._amounts('evaluate_all', 'worker')}"
        if spent := self._amounts("allocation", "allocator"):
            yield "Allocation", spent
        if verdict := self.verdict():
            yield "Saving", verdict.sentence
        if missed := self.missed():
            yield "Missed", f"{missed.figure.lower()} {missed.sentence}"

    def table(self) -> list[list[str]]:
        """Rows of cells, headings first, with a column for each currency in which anything was spent."""
        shown = [each for each in _HEADINGS if any(self.row[f"{part}_{each}"] for part in _ROWS)]
        rows = [
            [label, *(_cell(self.row[f"{part}_{each}"], each) for each in shown)]
            for part, label in _ROWS.items()
        ]
        return [["", *(_HEADINGS[each] for each in shown)], *rows]

    def verdict(self) -> Finding | None:
        """Whether allocation saved more than it cost. None until it has had a candidate."""
        if self.row["proposals"] == self.row["repeated_or_unusable"]:
            return None
        if self.row["allocator"] == "full":
            cut = self.row["stopped_early"] + self.row["never_evaluated"]
            limit = f" A limit cut off {count(cut, 'evaluation')}." if cut else ""
            return Finding("None", f"Every candidate gets a full evaluation, so nothing is saved.{limit}")
        currency, own = self.currency, self.costs(self.currency)
        if (self.costs("work").saved or 0) <= 0:
            tone: Tone = "bad" if self.row["allocation_tokens"] else "doubtful"
            return Finding("Did not pay", "Allocation did not pay: it saved no evaluation.", tone)
        if own.saved is None or own.net_saved is None:
            return Finding("Unknown", f"Whether allocation paid is unknown: {self._why_unknown()}.")
        saved, cost = _of_work(own.saved, currency), cost_in_words(own.allocation or 0, currency)
        if own.net_saved <= 0:
            seconds = self.costs("seconds").saved or 0
            also = f" ({_of_work(seconds, 'seconds')})" if currency != "seconds" and seconds >= 1 else ""
            if currency != "dollars" and self.row["allocation_dollars"]:
                cost += f" and {money(self.row['allocation_dollars'])}"
            sentence = f"Allocation did not pay: it cost {cost} to save about {saved}{also}."
            return Finding("Did not pay", sentence, "bad")
        if currency == "seconds" and self.row["allocation_tokens"] and self.row["allocation_dollars"] != 0:
            return self._time_for_money(own.saved, own.allocation or 0)
        net, total = _of_work(own.net_saved, currency), self.row["total_cost"]
        sentence = f"Allocation paid: it saved about {net}"
        sentence += f", after its own {cost}" if own.allocation else ""
        share = own.net_saved / (total + own.net_saved) if total else 0
        shown = "under 1%" if share < 0.01 else f"{share:.0%}"
        sentence += f", or {shown} of the total cost." if share else "."
        return Finding(f"About {cost_in_words(own.net_saved, currency)}", sentence, "good")

    def missed(self) -> Finding | None:
        """What the audit thinks the denials lost. None if every candidate's outcome is known."""
        row = self.row
        if row["allocator"] == "full" or not (unchecked := row["stopped_early"] + row["never_evaluated"]):
            return None
        among = f"among the {count(unchecked, 'candidate')} with no full evaluation"
        if row["hidden_bests"] is not None:
            figure = f"About {count(row['hidden_bests'], 'new best')}"
            span = f"90% interval {row['hidden_low']:,} to {row['hidden_high']:,}"
            return Finding(figure, f"{among} ({span})", "doubtful" if row["hidden_bests"] else "plain")
        if row["status"] in ("running", "interrupted", "paused"):
            return Finding("Not yet known", f"{among}: the estimate comes when the run ends")
        return Finding("Unknown", f"{among}, as no denial was explored", "doubtful")

    def _amounts(self, part: str, time: str) -> str:
        """A part's cost in each currency in which it has one. `time` says whose seconds they are."""
        work, dollars, tokens, seconds = (
            self.row[f"{part}_{each}"] for each in ("work", "dollars", "tokens", "seconds")
        )
        amounts = [
            work and cost_in_words(work, "work"),
            dollars and money(dollars),
            tokens and count(tokens, "token") + (" at an unknown price" if dollars is None else ""),
            seconds and seconds >= 0.05 and f"{cost_in_words(seconds, 'seconds')} of {time} time",
            "at an unknown cost" if part == "proposals" and dollars is None and not tokens else "",
        ]
        return ", ".join(filter(None, amounts))

    def _why_unknown(self) -> str:
        if self.costs(self.currency).saved is None:
            return "no full evaluation has been timed"
        return "its tokens cannot be counted as work, since no model made the proposals"

    def _time_for_money(self, saved: float, took: float) -> Finding:
        """For an allocator that spent money to save time that has no price."""
        dollars, tokens = self.row["allocation_dollars"], self.row["allocation_tokens"]
        cost = count(tokens, "token") if dollars is None else money(dollars)
        sentence = (
            f"Allocation saved about {_of_work(saved, 'seconds')} in {cost_in_words(took, 'seconds')} "
            f"of its own, but cost {cost}. "
        )
        if dollars is None:
            sentence += "Give the models' prices and evaluation.price to weigh the two."
        else:
            hourly = money(dollars * 3600 / saved)
            sentence += f"It paid only if a worker's hour is worth over {hourly}: set evaluation.price."
        return Finding("Time, not money", sentence, "doubtful")


def fates_in_words(fates: Mapping[str, int]) -> str:
    names = [fate for fate in (*PROGRAM_FATES, "repeated_or_unusable") if fates.get(fate)]
    return ", ".join(f"{fates[fate]:,} {fate.replace('_', ' ')}" for fate in names)


def cost_in_words(value: float, currency: Currency) -> str:
    match currency:
        case "work":
            return f"{amount(value)} {'unit' if value == 1 else 'units'} of work"
        case "dollars":
            return money(value)
        case "tokens":
            return count(round(value), "token")
        case "seconds":
            return duration(value) if value >= 10 else f"{round(value, 1 if value >= 1 else 3):.2g} s"


def _cell(value: float | None, currency: Currency) -> str:
    if value is None:
        return "–"
    size = abs(value)
    bare = amount(size) if currency == "work" else f"{size:,}" if currency == "tokens" else None
    return "−" * (value < 0) + (bare or cost_in_words(size, currency))


def _of_work(value: float, currency: Currency) -> str:
    """An amount of evaluation. Its seconds are added up over the workers, and are not elapsed time."""
    return cost_in_words(value, currency) + (" of worker time" if currency == "seconds" else "")
