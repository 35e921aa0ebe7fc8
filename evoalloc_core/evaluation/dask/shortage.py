"""Failures that a worker's lack of disk, files or processes may have caused, and that are no score yet."""

import errno
import os
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import closing

from evoalloc_core.base.errors import TransientError
from evoalloc_core.evaluation.local import FULL_DISK_BYTES
from evoalloc_core.evaluation.results import failure
from evoalloc_core.evaluation.runner import Call, Deliver, OpenEvaluation, UnitResult

_NO_ROOM = tuple(map(os.strerror, (errno.ENOSPC, errno.EDQUOT)))
_NO_HANDLES = tuple(map(os.strerror, (errno.EMFILE, errno.ENFILE, errno.EAGAIN)))
_USUAL_SHARE = 0.9


class Shortage(TransientError):
    """Something ran out during a call, on a worker that seemed to have enough. Either may be at fault."""

    def __init__(self, cause: str, result: UnitResult) -> None:
        """`result` is the call's, should the program prove to be at fault."""
        super().__init__(cause, result)
        self.cause, self.result = cause, result

    def __str__(self) -> str:
        return self.cause


class ShortageGuard:
    """Takes a worker's steps, and raises in place of any result that a shortage may have spoilt."""

    def __init__(self, allowance: int) -> None:
        """`allowance` is how many bytes an evaluation may write."""
        self._allowance = allowance
        self._usual_room: dict[int, int] = {}
        """By stage or step: the most free bytes with which any program has got through it here."""

    def step(self, evaluation: OpenEvaluation, calls: Sequence[Call], deliver: Deliver) -> None:
        """Raises `Shortage` if the program may be at fault, and another error if the worker alone is."""
        stages = (call.index if call.continues else 0 for call in calls)
        stage, room = next(stages), _room()
        if room < FULL_DISK_BYTES:
            raise TransientError(_full_disk())

        def checked(call: Call, result: UnitResult) -> None:
            nonlocal stage, room
            said = "" if result.status == "ok" else result.feedback
            if (left := _room()) < FULL_DISK_BYTES or any(text in said for text in _NO_ROOM):
                raise self._out_of_room(stage, room, result.seconds, said)
            if cause := next((text for text in _NO_HANDLES if text in said), None):
                raise Shortage(f"An evaluation failed with: {cause}.", result)
            if result.status == "ok":
                self._usual_room[stage] = max(room, self._usual_room.get(stage, 0))
            stage, room = next(stages, stage), left
            deliver(call, result)

        try:
            evaluation.step(calls, checked)
        except TransientError as error:
            if not isinstance(error, Shortage) and _room() < FULL_DISK_BYTES:
                raise self._out_of_room(stage, room) from error
            raise

    def check_worker(self, seed: OpenEvaluation, call: Call) -> None:
        """Make a suspect's call with the seed. If that runs short too, the worker alone is at fault."""
        try:
            with closing(seed):
                self.step(seed, [call], lambda *_: None)
        except Shortage as error:
            raise TransientError(f"Even the seed fails there. {error}") from None

    def _out_of_room(self, stage: int, room: int, seconds: float = 0.0, said: str = "") -> TransientError:
        """A program is suspected only if it began with all that it may write, or as much as others had."""
        if room < min(self._allowance, _USUAL_SHARE * self._usual_room.get(stage, float("inf"))):
            return TransientError(_full_disk())
        cause = f"The program filled a worker's disk, which had {room // 2**20:,} MB free."
        return Shortage(_full_disk(), failure("error", cause, seconds, said))


def _room() -> int:
    return shutil.disk_usage(tempfile.gettempdir()).free


def _full_disk() -> str:
    return (
        f"Its disk ran out of space. Make room in {tempfile.gettempdir()}, or start it with another TMPDIR."
    )
