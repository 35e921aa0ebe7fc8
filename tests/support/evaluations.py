"""Evaluating with a runner alone."""

from contextlib import closing


def evaluate(runner, code, calls, into=None):
    """The results of one step in a process of its own. They are appended to `into` as they arrive."""
    found = [] if into is None else into
    with closing(runner.open(code)) as evaluation:
        evaluation.step(calls, lambda _, result: found.append(result))
    return found
