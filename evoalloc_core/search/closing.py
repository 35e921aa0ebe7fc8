"""After the last generation: a run-off if scores are noisy, then the holdout, which no decision sees."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from evoalloc_core.base.journal import Journal
from evoalloc_core.base.threads import fan_out
from evoalloc_core.evaluation.cache import RESULTS
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.evaluation.trial import Cut, Trial
from evoalloc_core.models.calls import recorded_calls
from evoalloc_core.records.tables import Notice, Row
from evoalloc_core.search.noise.runoff import RunOff, is_due
from evoalloc_core.search.search import Search


@dataclass(frozen=True)
class Closing:
    holdout: Mapping[str, float | None] = field(default_factory=dict)
    """By candidate, kept so that a run that is extended does not pay for it again."""
    unfinished: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """The journal's results, if a limit on the solver cut the holdout short."""


def close(search: Search, journal: Journal, earlier: Closing) -> tuple[Closing, list[Row]]:
    older, latest, rows = search.checkpoints[:-1], search.latest, list[Row]()
    if is_due(search):
        latest, rows = RunOff(search, journal).play()
        older = ()  # they know nothing of what it cost, so an extension must not start from them
    instances = search.evaluations.contract.holdout
    wanted = [c for c in dict.fromkeys((latest.seed_id, latest.winner_id)) if c and c not in earlier.holdout]
    ask = search.gateway.bind(journal, latest.generation)
    for key, result in earlier.unfinished.items():
        journal.put(key, result)

    def test(candidate_id: str) -> Trial | None:
        code = search.codes[candidate_id]
        measure = partial(
            search.evaluations.measure, journal, candidate_id, code, split="holdout", limited=False, ask=ask
        )
        plan = Plan(len(instances), search.plan.repeats, search.plan.sign)
        trial = Trial(candidate_id, latest.generation, plan, measure, "holdout")
        try:
            trial.full("holdout")
        except Cut:
            return None
        return trial

    scores = dict(earlier.holdout)
    trials = fan_out(test, wanted if instances else [], search.meter.halted)
    for trial in filter(None, trials):
        evidence = trial.evidence()
        scores[trial.candidate_id] = evidence.score
        rows += trial.rows()
        if evidence.failed:
            text = f"{trial.candidate_id} failed on the holdout: {evidence.feedback[-300:]}"
            rows.append(Notice(generation=latest.generation, kind="warning", text=text))
    unfinished = {}
    if None in trials:
        unfinished = {key: result for key, result in journal.entries().items() if key.startswith(RESULTS)}
        text = f"The holdout needs the solver, and `{search.meter.reached()}` is used up. Resume with more."
        rows.append(Notice(generation=latest.generation, kind="warning", text=text))
    calls = recorded_calls(journal)
    search.checkpoints = (*older, replace(latest, ledger=latest.ledger.after(calls)))
    return Closing(scores, unfinished), [*rows, *calls]
