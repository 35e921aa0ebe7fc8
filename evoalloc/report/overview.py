"""The top of a page: whether it paid off, in plain words."""

from collections.abc import Iterator
from dataclasses import dataclass

from evoalloc.terminal.summary import change, gain_of
from evoalloc_core.analysis.savings import Savings, Tone
from evoalloc_core.base.text import count, number
from evoalloc_core.records.tables import Run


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
        if len(run.front) > 1:
            return (
                f"Nothing scores better than the seed{so_far}, but the front has {len(run.front):,} programs."
            )
        return f"Nothing has beaten the seed{so_far}."
    doubt = _doubt(run)
    better = change(run, run.seed_score, run.best_score)
    return f"The best program{so_far} scores {better} than the seed{f', but {doubt}' if doubt else ''}."


def cards(run: Run, savings: Savings) -> Iterator[Card]:
    if run.best_score is not None:
        yield _score(run, run.best_score)
        if run.front:
            note = "Each is a trade-off: no other program is as good in every objective."
            yield Card("Front", count(len(run.front), "program"), note)
        yield _holdout(run)
    if verdict := savings.verdict():
        yield Card("Saving", verdict.figure, verdict.sentence, verdict.tone)
        yield _missed(savings)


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


def _missed(savings: Savings) -> Card:
    label = "May have missed"
    if not (missed := savings.missed()):
        return Card(label, "Nothing", "No candidate was turned down unchecked.")
    return Card(label, missed.figure, f"{missed.sentence.capitalize()}.", missed.tone)
