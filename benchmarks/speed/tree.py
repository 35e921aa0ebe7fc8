"""Runs a command, and follows the CPU time and memory of every process that it starts."""

import ctypes
import os
import resource
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

INTERVAL = 0.2
_PR_SET_CHILD_SUBREAPER = 36


class Sample(NamedTuple):
    """CPU seconds so far."""

    at: float
    total: float
    main: float
    server: float
    yardstick: float = 0.0
    """Not a total: what a fixed loop took just then, as a shared machine's speed drifts."""


@dataclass(frozen=True)
class Usage:
    """What a command used. Times are of the wall clock, which evaluators share with us."""

    began: float
    ended: float
    samples: list[Sample]
    cpu: float
    """The kernel's own total, once every process has ended."""
    peak_mb: float

    def cpu_between(self, start: float, end: float, share: str = "total") -> float:
        times, values = zip(*((sample.at, getattr(sample, share)) for sample in self.samples), strict=True)
        before, after = np.interp([start, end], times, values)
        return float(after - before)

    def yardstick_between(self, start: float, end: float) -> float:
        return float(np.median([sample.yardstick for sample in self.samples if start <= sample.at <= end]))


def ignore(_so_far: Usage) -> None:
    pass


def never() -> bool:
    return False


def watch(
    command: Sequence[object],
    folder: Path,
    environment: Mapping[str, str],
    *,
    memory: bool = False,
    follow: Callable[[Usage], None] = ignore,
    until: Callable[[], bool] = never,
) -> Usage:
    """Run the command in `folder`, to its end or `until` that is true, and leave nothing of it behind.

    `follow` is given the usage so far, with each reading of memory.
    """
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # orphans come to us, with their CPU time
    others, reaped = set(psutil.Process().children()), reaped_cpu()
    log, began, peak = folder / "output.log", time.time(), 0.0
    samples = [Sample(began, 0, 0, 0)]
    with log.open("ab") as output:
        main = subprocess.Popen(
            list(map(str, command)),
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        while main.poll() is None and not until():
            processes = _descendants(others)
            samples.append(_sample(processes, main.pid, samples[-1]))
            if memory and len(samples) % 5 == 0:
                peak = max(peak, _megabytes(processes))
                follow(Usage(began, time.time(), samples, samples[-1].total, peak))
            time.sleep(INTERVAL)
        ended = time.time()
    finally:
        _end(others)
    if main.returncode:
        said = log.read_text(errors="replace")[-3000:]
        raise SystemExit(f"{folder.name} ended with code {main.returncode}:\n{said}")
    return Usage(began, ended, samples, reaped_cpu() - reaped, peak)


def reaped_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _descendants(others: set[psutil.Process]) -> list[psutil.Process]:
    return [process for process in psutil.Process().children(recursive=True) if process not in others]


def _sample(processes: list[psutil.Process], main_pid: int, last: Sample) -> Sample:
    total = main = server = 0.0
    for process in processes:
        with suppress(psutil.Error):
            times = process.cpu_times()
            own = times.user + times.system
            total += own + times.children_user + times.children_system
            if process.pid == main_pid:
                main = own
            elif any(word.endswith("server/process.py") for word in process.cmdline()):
                server += own
    # A process that is reaped while we look is missed once, until it shows in its parent's total.
    totals = max(total, last.total), max(main, last.main), max(server, last.server)
    return Sample(time.time(), *totals, _yardstick())


def _yardstick() -> float:
    began = time.thread_time()
    sorted({str(number): number for number in range(5000)})
    return time.thread_time() - began


def _megabytes(processes: list[psutil.Process]) -> float:
    """The proportional set size, which counts a shared page once."""
    size = 0
    for process in processes:
        with suppress(psutil.Error):
            size += process.memory_full_info().pss
    return size / 1e6


def _end(others: set[psutil.Process]) -> None:
    while left := _descendants(others):
        for process in left:
            with suppress(psutil.Error, ChildProcessError):
                process.kill()
                os.waitpid(process.pid, 0)
