"""What the page of a run shows, as queries that `evoalloc sql` answers too."""

from typing import Any

from evoalloc.report import overview
from evoalloc.report.best import best_program
from evoalloc.report.front import read_front
from evoalloc.report.packing import pack
from evoalloc.report.tree import CANDIDATES, pack_tree
from evoalloc.terminal.run_facts import summarise
from evoalloc_core.records.tables import Steering
from evoalloc_core.search.steering import in_words
from storage.query import QueryResult, connect
from storage.store import Store

_LISTED = 40
"""The most rows in a list. `total` tells the page how many there were."""
_TOTAL = "count(*) OVER () AS total"

_CHARTS = {
    "progress": "SELECT generation, best_score, work, tokens, cost FROM progress ORDER BY generation",
    "mix": "FROM decision_mix ORDER BY since, strategy_id",
    "calibration": "FROM calibration ORDER BY chance_from",
}
_LISTS = {
    "proposers": """
        SELECT DISTINCT coalesce(model, 'the built-in mutator') AS proposer FROM candidates
        WHERE generation > 0 AND parent_id IS NOT NULL ORDER BY proposer
        """,
    "scored": "SELECT candidate_id FROM cases WHERE score IS NOT NULL LIMIT 1",
    "failures": f"SELECT *, {_TOTAL} FROM failures ORDER BY candidates DESC, cause LIMIT 8",
    "strategies": f"""
        SELECT s.*, v.incumbent_id, v.adopted, v.decided_by, v.incumbent_counts, v.challenger_counts,
            len(v.candidate_ids) AS contested, {_TOTAL}
        FROM strategies s LEFT JOIN validations v ON v.challenger_id = s.strategy_id
        ORDER BY s.status = 'active' DESC, s.generation DESC LIMIT {_LISTED}
        """,
    "experiences": f"""
        SELECT *, {_TOTAL} FROM (
            FROM experiences
            QUALIFY row_number() OVER (PARTITION BY experience_id ORDER BY generation DESC) = 1
        ) ORDER BY list_position(['active', 'tentative', 'stale', 'deleted'], status), generation DESC,
            experience_id
        LIMIT {_LISTED}
        """,
    "finds": f"""
        SELECT *, {_TOTAL} FROM counterfactuals WHERE new_best OR beat_parent
        ORDER BY new_best DESC, generation DESC, candidate_id LIMIT 12
        """,
    "spend": "FROM spend ORDER BY work DESC, tokens DESC, purpose, model",
}
_STEERING = f"""
    SELECT * EXCLUDE (run_id, created_at, code), {_TOTAL} FROM steering
    ORDER BY request_id DESC LIMIT {_LISTED}
    """


def run_page(store: Store, run_id: str) -> dict[str, Any]:
    # The run's row is committed last and read first, so the tables hold whatever it names.
    summary = summarise(store, run_id)
    with connect(store, run_id=run_id) as database:

        def ask(sql: str) -> list[dict[str, Any]]:
            relation = database.sql(sql)
            return QueryResult(relation.columns, relation.fetchall()).records()

        charts = {name: ask(sql) for name, sql in _CHARTS.items()}
        lists = {name: ask(sql) for name, sql in _LISTS.items()}
        candidates, steering = ask(CANDIDATES), ask(_STEERING)
        front = read_front(summary.run, ask)
    tree = pack_tree(candidates, summary.run.best_id, summary.run.direction)
    return {
        **charts,
        **lists,
        "summary": summary,
        "run": summary.run,
        "problem": summary.run.problem,
        "headline": overview.headline(summary.run),
        "cards": list(overview.cards(summary.run, summary.savings)),
        "best": best_program(candidates, summary),
        "front": front,
        "steering": [row | {"words": in_words(_request(row))} for row in steering],
        "tree": tree,
        "charts": pack(charts | {"front": front and vars(front)}),
    }


def _request(row: dict[str, Any]) -> Steering:
    return Steering(**{column: value for column, value in row.items() if column != "total"})
