"""The top of a page: whether it paid off, in plain words."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from evoalloc.terminal.summary import Summary, change, gain_of
from evoalloc_core.base.text import amount, count, duration, money, number
from evoalloc_core.records.tables import Run

Tone = Literal["good", "doubtful", "bad", "plain"]


@dataclass(frozen=True)
class Card:
    """One answer: a figure, and a sentence that explains it."""

    label: str
    figure: str
    note: str
    tone: Tone = "plain"


def headline(run: Run) -> str:
    so_far = " so far" if run.status == "running" else ""
    if run.best_score is None:
        return f"No program has a valid score{so_far}."
    if run.seed_score is None:
        return f"The seed had no valid score. The best program{so_far} scores {number(run.best_score)}."
    if gain_of(run, run.seed_score, run.best_score) <= 0:
        return f"Nothing has beaten the seed{so_far}."
    doubt = _doubt(run)
    better = change(run, run.seed_score, run.best_score)
    return f"The best program{so_far} scores {better} than the seed{f', but {doubt}' if doubt else ''}."


def cards(summary: Summary) -> Iterator[Card]:
    run = summary.run
    if run.best_score is not None:
        yield _score(run, run.best_score)
        yield _holdout(run)
    if run.candidates:
        yield _cost(summary)
        yield _missed(summary)


def _noise(run: Run) -> str | None:
    if run.noisy and run.gain_low is None:
        return "that may be luck"
    return "that is within noise" if run.gain_low is not None and run.gain_low <= 0 else None


def _doubt(run: Run) -> str | None:
    seed, best = run.holdout_seed_score, run.holdout_best_score
    if seed is not None and best is None:
        return "it has no score on the holdout"
    if seed is not None and best is not None and gain_of(run, seed, best) <= 0:
        return "the gain is gone on the holdout"
    return _noise(run)


def _score(run: Run, best: float) -> Card:
    way = f"{'Higher' if run.direction == 'maximize' else 'Lower'} is better."
    if run.seed_score is None:
        return Card("Score", number(best), way)
    note = f"From {number(run.seed_score)} to {number(best)}. {way}"
    if run.gain_low is not None:
        note += f" Scores are noisy: the gain is {run.gain_low:.3g} to {run.gain_high:.3g} (90% interval)."
    elif run.noisy:
        note += " Scores are noisy, with too few fresh evaluations for an interval."
    tone: Tone = "good" if gain_of(run, run.seed_score, best) > 0 and not _noise(run) else "doubtful"
    return Card("Score", change(run, run.seed_score, best), note, tone)


def _holdout(run: Run) -> Card:
    seed, best = run.holdout_seed_score, run.holdout_best_score
    unseen = "on instances that the search never saw"
    if best is None and seed is not None:
        return Card("Holdout", "No score", f"The seed has a score {unseen}. The best has none.", "bad")
    if best is None:
        why = "It comes when the run ends." if run.status != "completed" else "Overfitting would not show."
        return Card("Holdout", "Not measured", f"There is no score {unseen}. {why}")
    if seed is None:
        return Card("Holdout", number(best), f"Scored {unseen}. The seed has no score there.")
    gain = gain_of(run, seed, best)
    tone: Tone = "good" if gain > 0 else "bad" if gain < 0 else "doubtful"
    return Card("Holdout", change(run, seed, best), f"From {number(seed)} to {number(best)} {unseen}.", tone)


def _cost(summary: Summary) -> Card:
    run = summary.run
    note = (
        f"The work of {amount(run.work)} full evaluations covered {count(summary.past_screen, 'candidate')}"
    )
    models = f"{count(run.tokens, 'token')}, {money(run.cost)}." if run.tokens else "No tokens."
    saved = f" Denials saved about {duration(summary.seconds_saved)}." if summary.seconds_saved >= 1 else ""
    note += f", in {duration(run.seconds)}.{saved} {models}"
    return Card("Cost", f"{amount(run.work)} units of work", note)


def _missed(summary: Summary) -> Card:
    run, found, label = summary.run, summary.exploration, "May have missed"
    denied = f"{count(found.denied, 'candidate')} denied a full evaluation"
    if run.hidden_bests is not None and found.explored < found.denied:
        span = f"90% interval {run.hidden_low} to {run.hidden_high}"
        note = f"{span}. Of {denied}, exploration checked {found.explored:,}."
        figure = f"About {count(run.hidden_bests, 'new best')}"
        return Card(label, figure, note, "doubtful" if run.hidden_bests else "plain")
    skipped = sum(n for path, n in summary.decisions.items() if not path.endswith("full"))
    if found.explored == found.denied and (run.hidden_bests == 0 or not skipped):
        return Card(label, "Nothing", "No candidate was turned down unchecked.")
    if found.explored:
        note = f"Of {denied}, exploration checked {found.explored:,}. An estimate comes when the run stops."
        return Card(label, "Not yet known", note)
    return Card(label, "Unknown", "No candidate that was turned down has been checked.", "doubtful")
