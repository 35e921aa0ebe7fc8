"""The end of a run: a run-off if scores are noisy, the holdout, and what it reports of its winner."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import mean
from typing import Any

from evoalloc_core.allocation.audit import audit
from evoalloc_core.base.journal import Journal
from evoalloc_core.base.threads import fan_out
from evoalloc_core.evaluation.calls import RESULTS
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.evaluation.ratios import bounds, levels, ratio_to_rival
from evoalloc_core.evaluation.trial import Trial
from evoalloc_core.models.calls import recorded_calls
from evoalloc_core.records.tables import Notice, Row, Run
from evoalloc_core.search.checkpoint import Checkpoint
from evoalloc_core.search.noise.runoff import RunOff, is_due
from evoalloc_core.search.noise.timed_runoff import TimedRunOff
from evoalloc_core.search.search import Search

MULTIPLE = 2
"""Scores that differ by this factor are taken to have noise in proportion to their size."""


@dataclass(frozen=True)
class Closing:
    holdout: Mapping[str, float | None] = field(default_factory=dict)
    """By candidate, kept so that a run that is extended does not pay for it again."""
    unfinished: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """The journal's results, if a limit on the solver cut the holdout short."""


def close(search: Search, journal: Journal, earlier: Closing) -> tuple[Closing, list[Row]]:
    older, latest, rows = search.checkpoints[:-1], search.latest, list[Row]()
    if is_due(search):
        latest, rows = (TimedRunOff if search.plan.timing else RunOff)(search, journal).run()
        older = ()  # they know nothing of what it cost, so an extension must not start from them
    search.meter.kept_dollars = 0
    instances, generation = search.evaluations.contract.holdout, latest.generation
    wanted = [c for c in dict.fromkeys((latest.seed_id, latest.winner_id)) if c and c not in earlier.holdout]
    for key, result in earlier.unfinished.items():
        journal.put(key, result)

    def test(name: str) -> Trial:
        plan, code = replace(search.plan, instances=len(instances), seconds=()), search.codes[name]
        rival = search.codes[latest.seed_id] if plan.timing and latest.seed_id not in (None, name) else None
        options = {"plan": plan, "split": "holdout", "limited": False, "rival": rival}
        opener = search.opener(journal, generation, name, code, **options)
        return Trial(name, generation, plan, "holdout").run(opener, "holdout")

    scores = dict(earlier.holdout)
    trials = fan_out(test, wanted if instances else [], search.meter.halted)
    for trial in (each for each in trials if not each.cut):
        evidence = trial.evidence()
        scores[trial.candidate_id] = evidence.score
        ratio, seed = ratio_to_rival(trial.plan, [*trial.results.values()]), scores.get(latest.seed_id or "")
        if ratio and seed:
            scores[trial.candidate_id] = ratio * seed
        rows += trial.rows()
        if evidence.failed:
            text = f"{trial.candidate_id} failed on the holdout: {evidence.why_failed}"
            rows.append(Notice(generation=generation, kind="warning", text=text))
    unfinished = {}
    if any(trial.cut for trial in trials):
        unfinished = {key: result for key, result in journal.entries().items() if key.startswith(RESULTS)}
        text = f"The holdout needs the solver, and `{search.meter.reached()}` is used up. Resume with more."
        rows.append(Notice(generation=generation, kind="warning", text=text))
    calls = recorded_calls(journal)
    held_out = [row for trial in trials if not trial.cut for row in trial.rows()]
    search.checkpoints = (*older, replace(latest, ledger=latest.ledger.after([*held_out, *calls])))
    return Closing(scores, unfinished), [*rows, *calls]


def with_winner(run: Run, search: Search, latest: Checkpoint) -> Run:
    """After a run-off, the scores are those that played no part in choosing."""
    run = replace(
        run,
        noisy=latest.noisy,
        seed_score=search.score(latest.seed_id),
        best_id=latest.winner_id,
        front=latest.front,
        best_score=search.score(latest.winner_id),
    )
    if not latest.current_run_off or not (own := latest.current_run_off.winner_scores):
        return run
    if search.plan.timing:
        return _with_timed_winner(run, search.plan, own)
    seeds = latest.current_run_off.seed_scores
    best_low, best_high = interval(own)
    searched = run.best_score or 0.0, run.seed_score or 0.0
    gain_low, gain_high = gain_interval(search.plan.sign, own, seeds, searched)
    return replace(
        run,
        seed_score=mean(seeds) if seeds else run.seed_score,
        best_score=mean(own),
        final_repeats=len(own),
        best_low=best_low,
        best_high=best_high,
        gain_low=gain_low,
        gain_high=gain_high,
    )


def _with_timed_winner(run: Run, plan: Plan, scores: Sequence[float]) -> Run:
    """`scores` are on the seed's scale, so an interval for theirs is one for the gain too."""
    low, high = bounds(plan, scores, 0.05)
    score, repeats = plan.score(levels(plan, scores)), len(scores) // plan.size
    run = replace(run, best_score=score, final_repeats=repeats, best_low=low, best_high=high)
    if low is None or high is None or run.seed_score is None:
        return run
    gain_low, gain_high = sorted(plan.sign * (end - run.seed_score) for end in (low, high))
    return replace(run, gain_low=gain_low, gain_high=gain_high)


def with_audit(run: Run, search: Search, latest: Checkpoint) -> Run:
    """This reads every case, so it is for a run that has stopped."""
    hidden = audit(search.history.through(latest.generation).all())
    if hidden is None:
        return run
    return replace(run, hidden_bests=hidden.estimate, hidden_low=hidden.low, hidden_high=hidden.high)


def gain_interval(
    sign: int, own: Sequence[float], seeds: Sequence[float], searched: tuple[float, float]
) -> tuple[float, float] | tuple[None, None]:
    """A 90% interval for the gain, from repeats of the winner and the seed, and their scores in the search.

    Where one score is a multiple of the other, as after a speed-up, the differences have all the noise of the
    larger, and two or three cannot tell them from 0. But that noise is a factor, which cannot close the gap.
    So the end nearer to 0 is also found on a log scale: the least of the larger, times the least share of it.
    """
    pairs = [*zip(own, seeds, strict=False), searched]
    low, high = interval([sign * (a - b) for a, b in pairs[:-1]])
    if low is None or high is None:
        return None, None
    if not all(each * own[0] > 0 for pair in pairs for each in pair):
        return low, high
    logs = ([math.log(abs(each)) for each in side] for side in zip(*pairs, strict=True))
    small, large = sorted(logs, key=lambda side: mean(side[:-1]))
    ratios = [a - b for a, b in zip(large, small, strict=True)]
    least, apart = (interval(each[:-1], each[-1:])[0] or 0.0 for each in (large, ratios))
    if mean(ratios[:-1]) < math.log(MULTIPLE) or apart <= 0:
        return low, high
    gap = math.exp(least) * -math.expm1(-apart)
    return (max(low, gap), high) if low + high > 0 else (low, min(high, -gap))


def interval(
    values: Sequence[float], others: Sequence[float] = ()
) -> tuple[float, float] | tuple[None, None]:
    """A 90% interval for the mean. One value gives none, nor do values too large to subtract.

    `others` played a part in choosing, so they tell only of the spread.
    """
    if len(values) < 2 or not all(map(math.isfinite, values)):
        return None, None
    from scipy.special import stdtrit  # slow to import, and only noisy runs need it

    every = [*values, *others]
    middle, centre, freedom = mean(values), mean(every), len(every) - 1
    error = math.hypot(*(value - centre for value in every)) / math.sqrt(len(values) * freedom)
    margin = float(stdtrit(freedom, 0.95)) * error
    return (middle - margin, middle + margin) if math.isfinite(abs(middle) + margin) else (None, None)
