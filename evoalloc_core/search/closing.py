"""After the last generation: the seed and the best program meet the holdout. No decision sees this."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.evaluation.trial import Trial
from evoalloc_core.journal import Journal
from evoalloc_core.records import Notice, Row
from evoalloc_core.search.search import Search
from evoalloc_core.threads import fan_out


@dataclass(frozen=True)
class Closing:
    holdout: Mapping[str, float | None] = field(default_factory=dict)
    """By candidate, kept so that a run that is extended does not pay for it again."""


def close(search: Search, journal: Journal, earlier: Closing) -> tuple[Closing, list[Row]]:
    latest, instances = search.latest, search.bench.contract.holdout
    wanted = [c for c in dict.fromkeys((latest.seed_id, latest.best_id)) if c and c not in earlier.holdout]

    def test(candidate_id: str) -> Trial:
        code = search.codes[candidate_id]
        measure = partial(search.bench.measure, journal, candidate_id, code, split="holdout", limited=False)
        plan = Plan(len(instances), search.plan.repeats, search.plan.sign)
        trial = Trial(candidate_id, latest.generation, plan, measure, "holdout")
        trial.full("holdout")
        return trial

    scores, rows = dict(earlier.holdout), list[Row]()
    for trial in fan_out(test, wanted if instances else [], search.meter.halted):
        evidence = trial.evidence()
        scores[trial.candidate_id] = evidence.score
        rows += trial.rows()
        if evidence.failed:
            text = f"{trial.candidate_id} failed on the holdout: {evidence.feedback[-300:]}"
            rows.append(Notice(generation=latest.generation, kind="warning", text=text))
    return Closing(scores), rows
