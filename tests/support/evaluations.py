"""Evaluating with a runner alone, and the base of runners that start no process."""

from contextlib import closing
from functools import partial
from types import SimpleNamespace


def evaluate(runner, code, calls, into=None):
    """The results of one step in a process of its own. They are appended to `into` as they arrive."""
    found = [] if into is None else into
    with closing(runner.open(code)) as evaluation:
        evaluation.step(calls, lambda _, result: found.append(result))
    return found


class InProcessRunner:
    """A subclass defines `step(code, calls, deliver)`."""

    capacity = 1

    def open(self, code):
        return SimpleNamespace(step=partial(self.step, code), close=self.close)

    def close(self):
        pass
