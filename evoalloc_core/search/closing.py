"""After the last generation: a run-off if scores are noisy, then the holdout, which informs no decision."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from evoalloc_core.base.journal import Journal
from evoalloc_core.base.threads import fan_out
from evoalloc_core.evaluation.cache import RESULTS
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.evaluation.trial import Trial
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
    for key, result in earlier.unfinished.items():
        journal.put(key, result)

    def test(name: str) -> Trial:
        plan = Plan(len(instances), search.plan.repeats, search.plan.sign)
        opener = search.opener(
            journal, latest.generation, name, search.codes[name], split="holdout", limited=False
        )
        return Trial(name, latest.generation, plan, "holdout").run(opener, "holdout")

    scores = dict(earlier.holdout)
    trials = fan_out(test, wanted if instances else [], search.meter.halted)
    for trial in (each for each in trials if not each.cut):
        evidence = trial.evidence()
        scores[trial.candidate_id] = evidence.score
        rows += trial.rows()
        if evidence.failed:
            text = f"{trial.candidate_id} failed on the holdout: {evidence.feedback[-300:]}"
            rows.append(Notice(generation=latest.generation, kind="warning", text=text))
    unfinished = {}
    if any(trial.cut for trial in trials):
        unfinished = {key: result for key, result in journal.entries().items() if key.startswith(RESULTS)}
        text = f"The holdout needs the solver, and `{search.meter.reached()}` is used up. Resume with more."
        rows.append(Notice(generation=latest.generation, kind="warning", text=text))
    calls = recorded_calls(journal)
    search.checkpoints = (*older, replace(latest, ledger=latest.ledger.after(calls)))
    return Closing(scores, unfinished), [*rows, *calls]
