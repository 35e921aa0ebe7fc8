"""The curve of a search that kept no store."""

from collections import defaultdict

from evoalloc_core.analysis.compare.curves import Curve, Point, count_endings
from evoalloc_core.budget.ledger import Ledger
from evoalloc_core.records.tables import Case, GenerationSummary


def curve_from_rows(seed, rows, holdout=None):
    by_generation = defaultdict(list)
    for row in rows:
        by_generation[row.generation].append(row)
    spent, seconds, points, endings = Ledger(), 0.0, [], []
    for _, own in sorted(by_generation.items()):
        spent = spent.after(own)
        endings += [row.path[-1] for row in own if isinstance(row, Case) and row.path]
        for row in own:
            if isinstance(row, GenerationSummary):
                seconds += row.seconds
                totals = (spent.work, spent.full_evals, spent.tokens, spent.candidates, seconds)
                points.append(Point(row.best_score, *totals))
    return Curve(seed, points, holdout, count_endings(endings))
