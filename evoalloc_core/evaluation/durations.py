"""Which instances are slow, so that a race can prefer those that tell most for each second."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.records.tables import InstanceResult, Row

PROGRAMS = 2
QUICK = 0.02
"""Seconds. Instances that take less count as taking this long."""
FACTOR = 3
"""Times are rounded down to powers of this, so that a busy machine does not change the search."""


@dataclass(frozen=True)
class Durations:
    """Each instance's least time over the run's first few full evaluations."""

    least: tuple[float, ...] = ()
    programs: int = 0

    @property
    def relative(self) -> tuple[float, ...]:
        """Against the quickest. Nothing until they are known, or if they are all alike."""
        if self.programs < PROGRAMS:
            return ()
        quickest = max(QUICK, min(self.least))
        powers = [int(math.log(max(seconds, quickest) / quickest, FACTOR)) for seconds in self.least]
        return tuple(float(FACTOR**power) for power in powers) if any(powers) else ()

    def after(self, plan: Plan, rows: Sequence[Row]) -> "Durations":
        if self.programs >= PROGRAMS or plan.staged or plan.instances == 1:
            return self
        timed = defaultdict[str, dict[int, float]](dict)
        for row in rows:
            if isinstance(row, InstanceResult) and row.status == "ok":
                timed[row.candidate_id].setdefault(row.instance, row.seconds)
        whole = [[each[n] for n in sorted(each)] for each in timed.values() if len(each) == plan.instances]
        known = [*filter(None, [list(self.least)]), *whole]
        return Durations(tuple(map(min, zip(*known, strict=True))), self.programs + len(whole))
