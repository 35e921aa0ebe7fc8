"""How a peer's evaluator spends instances on a program: at once, in a cascade, or with an early stop."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean
from typing import NamedTuple


class Plan(NamedTuple):
    """The scores that it is given have had each instance's ease taken off, as if the user knew it."""

    threads: int = 1
    """Instances of one program that run at once, as with ShinkaEvolve's `run_workers`."""
    stages: Sequence[int] = ()
    """How many instances have run after each stage but the last. No instance runs twice."""
    thresholds: Sequence[float] = ()
    """The mean that each of those stages must reach."""
    early_stop: Sequence[float] = ()
    """The threshold, `prob_cutoff` and `min_trials` of ShinkaEvolve's Bayesian early stop. That takes one
    instance at a time. Here it never stops a likely winner, which could then not stop the clock."""

    def next_instances(self, scores: Sequence[float], size: int) -> range:
        """Those to run next, after these scores. There are none once the program is finished or stopped."""
        done = len(scores)
        if self.early_stop:
            return range(done, done if self._unlikely(scores) else min(done + 1, size))
        if done in self.stages and fmean(scores) < self.thresholds[self.stages.index(done)]:
            return range(0)
        return range(done, next((end for end in self.stages if end > done), size))

    def _unlikely(self, scores: Sequence[float]) -> bool:
        threshold, cutoff, least = self.early_stop
        if len(scores) < least:
            return False
        count, mean = len(scores), fmean(scores)
        error = math.dist(scores, [mean] * count) / math.sqrt(count * (count - 1))
        return NormalDist(threshold, error).cdf(mean) < cutoff
