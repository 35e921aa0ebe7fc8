"""A scripted machine under the real `PairedEvaluation`. No process is started, and no clock is read."""

import random
from functools import partial
from types import SimpleNamespace

from evoalloc_core.evaluation.cores import Cores
from evoalloc_core.evaluation.pairing import PairedEvaluation
from evoalloc_core.evaluation.runner import UnitResult


class Machine:
    """A `Runner`. `time(code, call)` is a call's score and its seconds, or None if it fails."""

    capacity = 2

    def __init__(self, time):
        self.time, self.log = time, []
        self._cores = Cores([(0,), (1,)], 2, lambda: False)

    def open(self, code):
        return PairedEvaluation(self._process, code, self._cores)

    def close(self):
        pass

    def _process(self, code):
        return SimpleNamespace(step=partial(self._step, code), pin=lambda _: None, close=self.close)

    def _step(self, code, calls, deliver):
        (call,) = calls
        if call.method == "start":
            return deliver(call, UnitResult("ok", 0.0))
        seconds = self.time(code, call)
        self.log.append((code, call))
        if seconds is None:
            return deliver(call, UnitResult("error", feedback="It broke."))
        return deliver(call, UnitResult("ok", seconds, abs(seconds)))


def drifting(cost, jitter=0.03):
    """Once the seed has been timed alone, each round runs 2 to 4 times slower, and one call in ten stalls."""

    def time(code, call):
        if (level := cost(code, call)) is None or call.rival is None:
            return level
        place = f"{call.split}/{call.index}/{call.repeat}"
        own = random.Random(place + code)
        stall = 3 if jitter and own.random() < 0.1 else 1
        return level * random.Random(place).uniform(2, 4) * own.lognormvariate(0, jitter) * stall

    return time
