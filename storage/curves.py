"""Stored runs as the curves that a comparison reads."""

from collections.abc import Sequence

from evoalloc_core.analysis.compare.curves import Curve, Point, count_endings
from storage.duck import literals
from storage.query import select
from storage.store import Store


def completed(store: Store) -> set[str]:
    return {run_id for (run_id,) in select(store, "SELECT run_id FROM runs WHERE status = 'completed'").rows}


def read_curves(store: Store, run_ids: Sequence[str]) -> dict[str, Curve]:
    """A point of `progress` has all that its generation spent, so no new best is counted early."""
    wanted = f"run_id IN {literals(run_ids)}::VARCHAR[]"
    answer = select(
        store,
        f"""
        SELECT run_id, seed, points, holdout_best_score, endings, best_score
        FROM runs JOIN (
            SELECT run_id, list(
                (best_score, work, full_evals, tokens, candidates, seconds) ORDER BY generation
            ) AS points
            FROM progress WHERE {wanted} GROUP BY run_id
        ) USING (run_id) LEFT JOIN (
            SELECT run_id, list(path[-1]) AS endings FROM episodes WHERE {wanted} GROUP BY run_id
        ) USING (run_id)
        """,
    )
    return {
        run_id: Curve(seed, [Point(*point) for point in points], holdout, count_endings(endings or ()), best)
        for run_id, seed, points, holdout, endings, best in answer.rows
    }
