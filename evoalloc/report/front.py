"""With several objectives: each scored program's values, and which programs are the front."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from evoalloc_core.evaluation.results import is_finite
from evoalloc_core.records.tables import Run

Record = dict[str, Any]

_SCORED = """
    SELECT candidate_id, generation, score, metrics FROM episodes WHERE score IS NOT NULL
    ORDER BY generation, slot
"""
_BROKE = "SELECT count(*) AS n FROM episodes WHERE violation IS NOT NULL"


@dataclass(frozen=True)
class FrontSection:
    names: list[str]
    directions: list[str]
    constraints: list[str]
    broke_a_constraint: int
    points: list[Record]
    """Each has `id`, `is_seed`, and `objectives` in the order of `names`."""
    members: list[Record]
    """The points of the front, by score, the best first."""


def read_front(run: Run, ask: Callable[[str], list[Record]]) -> FrontSection | None:
    if not run.front:
        return None
    settings = json.loads(run.config)["evaluation"]
    names, points = list(settings["objectives"]), {}
    for row in ask(_SCORED):
        values = [row["score"], *map(json.loads(row["metrics"]).get, names[1:])]
        if all(map(is_finite, values)):
            name = row["candidate_id"]
            points[name] = {"id": name, "is_seed": row["generation"] == 0, "objectives": values}
    return FrontSection(
        names=names,
        directions=list(settings["objectives"].values()),
        constraints=settings["constraints"],
        broke_a_constraint=ask(_BROKE)[0]["n"],
        points=list(points.values()),
        members=[points[name] for name in run.front if name in points],
    )
