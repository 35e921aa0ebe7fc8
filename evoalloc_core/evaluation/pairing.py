"""A timed evaluation: a program and its rival, each in a process of its own, take turns on the same cores.

A call is one round, in which each is called once. Whatever slows the machine for a while slows both, and
leaves the ratio of their scores as it was.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol

from evoalloc_core.evaluation.cores import Cores
from evoalloc_core.evaluation.results import failure
from evoalloc_core.evaluation.runner import Call, Deliver, OpenEvaluation, UnitResult

CUTOFF_FACTOR, CUTOFF_SECONDS = 5, 3.0
"""A call is stopped after this multiple of the rival's, plus these seconds for imports and compilers."""
RIVAL_FAILURES = 3
"""After this many, the program goes on alone."""


class Pinnable(OpenEvaluation, Protocol):
    def pin(self, processors: Sequence[int]) -> None:
        """Run only on these from now on."""


class PairedEvaluation:
    """An `OpenEvaluation` whose results have, as their `reference`, the score of the call's `rival`."""

    def __init__(self, open_process: Callable[[str], Pinnable], code: str, cores: Cores) -> None:
        self._open, self._cores = open_process, cores
        self._own = open_process(code)
        self._rival: Pinnable | None = None
        self._rival_failures: list[UnitResult] = []
        self._processors: Sequence[int] = ()
        self._warm = False
        self._cutoffs: dict[object, float] = {}
        """By instance or stage, from the longest that the rival has taken on it."""
        self._leads: set[int] = set()
        """The instances on which the program goes first next time."""
        self._seconds = 0.0
        """What both have taken in this round, with any starting and warming up."""

    def step(self, calls: Sequence[Call], deliver: Deliver) -> None:
        for call in calls:
            self._seconds = 0.0
            with self._cores.take(self._processors) as self._processors:
                result = self._round(call)
            deliver(call, replace(result, setup_seconds=max(0.0, self._seconds - result.seconds)))
            if result.is_last:
                return

    def close(self) -> None:
        self._own.close()
        self._close_rival()
        self._warm = False

    def _round(self, call: Call) -> UnitResult:
        """The rival goes first when an instance is new, which sets its cutoff. Then they alternate."""
        if not self._warm and (failed := self._warm_up(call)):
            return failed
        leads = call.index in self._leads
        self._leads ^= {call.index}
        theirs = None if leads else self._call_rival(call)
        if (own := self._call_own(call)).is_last:
            return own
        if (theirs := self._call_rival(call) if leads else theirs) is None:
            return replace(own, unpaired=self._rival_failures[-1].feedback if self._rival_failures else "")
        return replace(own, reference=theirs.score, seconds=own.seconds + theirs.seconds)

    def _warm_up(self, call: Call) -> UnitResult | None:
        """Gives the program's failure, if any. It starts first, so that a failed build costs no second."""
        if (started := self._call_own(replace(call, method="start"))).is_last:
            return started
        for each in (*call.earlier, call):
            self._call_rival(each, timed=each is call, warm=True)
            if (result := self._call_own(each, timed=each is call)).is_last:
                return result
        self._warm = True
        return None

    def _call_own(self, call: Call, *, timed: bool = True) -> UnitResult:
        limited = replace(call, cutoff=self._cutoffs.get(_place(call)))
        return self._call(self._own, limited, timed and call.method == "evaluate")

    def _call_rival(self, call: Call, *, timed: bool = True, warm: bool = False) -> UnitResult | None:
        """Its failure is no fault of the program's: it is started again and, unless `warm`, warmed up."""
        while call.rival is not None and len(self._rival_failures) < RIVAL_FAILURES:
            cold = self._rival is None and not warm
            self._rival = self._rival or self._open(call.rival)
            if (result := self._call(self._rival, call, timed)).is_last:
                self._rival_failures.append(result)
                self._close_rival()
            elif not cold:
                cutoff = CUTOFF_FACTOR * result.seconds + CUTOFF_SECONDS
                self._cutoffs[_place(call)] = max(cutoff, self._cutoffs.get(_place(call), 0))
                return result
        return None

    def _call(self, process: Pinnable, call: Call, timed: bool) -> UnitResult:
        results = list[UnitResult]()
        process.pin(self._processors)
        process.step([call], lambda _, result: results.append(result))
        (result,) = results
        self._seconds += result.seconds + result.setup_seconds
        if timed and result.score is not None and result.score <= 0:
            cause = (
                f"The score is {result.score:g}, and evaluation.timing needs a time or a rate above 0. "
                "Time with time.perf_counter(), and do not round or negate the result. "
                "Mark a wrong answer with `valid: False`."
            )
            return failure("invalid", "\n".join(filter(None, [cause, result.feedback])), result.seconds)
        return result

    def _close_rival(self) -> None:
        if self._rival:
            self._rival.close()
        self._rival = None


def _place(call: Call) -> object:
    return call.index, len(call.earlier)
