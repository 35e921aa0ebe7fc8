"""A simulated problem with slow instances: what an edit does to a program, and what a program scores.

A program is the list of the edits that made it, each a number that seeds its own effect. So its score and
its time on each instance follow from its text alone, and the text shows nothing of either.

The figures are those of 2,357 edits of the best program so far, in 26 public runs of LLaMEA on BBOB. Sizes
are in units of the median gain.

| of the edits                                | recorded                            | here                |
| ------------------------------------------- | ----------------------------------- | ------------------- |
| help                                        | 14% early in a run, then 9 to 12%   | 14%, falling to 9%  |
| fail; change no score                       | 6%; 7%                              | the same            |
| a gain, quartiles                           | 0.3, 1, 2.3                         | 0.4, 1, 2           |
| a loss, quartiles                           | 1.4, 3.1, 7.6                       | 1.3, 3, 7           |
| child less parent: standard error of mean   | 1.3; 0.7 to 1.6 in three other sets | 1, so 7 an instance |
| that noise, four edits apart over one apart | 1.05; 1.24 in one other set         | 1                   |
| spread over instances, over that noise      | 2.7; 1.1 to 1.3 in three other sets | 1.3                 |

It assumes the rest. There are 48 instances, as in the problem `scheduling`; the recorded runs have 3 to 300.
Their times are log-normal, and a full evaluation takes about six of the model's replies. Their noise is
independent, so none is more telling than another. A failure shows at once. An edit builds on its parent
alone: other programs, lessons and feedback in a prompt do not help, and nor does a diverse population.

It needs only the standard library, as it is copied beside the evaluator.
"""

import json
import math
import random
import re
from functools import lru_cache
from statistics import fmean
from typing import NamedTuple

INSTANCES = 48
SEED_SCORE = 0.5
TARGET = 0.64
"""Ten gains of the mean size. The median recorded run has as many new bests."""
REPLY_SECONDS = 2
GAIN = 0.01
"""The median gain of an edit that helps."""
HELPS, FAILS, CHANGES_NOTHING = 0.14, 0.06, 0.07
FADING = 30 * GAIN
"""A parent that is this much better is helped by 1/e as many edits."""
LOSS, LOSS_SIGMA = 3 * GAIN, 1.25
NOISE = 7 * GAIN / math.sqrt(2)
"""Of one program on one instance. That of a difference between two is √2 times as large."""
DIFFICULTY = 8 * GAIN
SECONDS, SECONDS_SIGMA = 0.2, 0.5
"""An instance's median time. It varies by this sigma between programs, and again between instances."""

Program = tuple[int, ...]
SEED: Program = ()
_EDITS = re.compile(r"return (\[[\d, ]*\])")


class Behaviour(NamedTuple):
    """What evaluating a program that works would show. `score` is the mean of `scores`."""

    score: float
    scores: tuple[float, ...]
    seconds: tuple[float, ...]


def line(program: Program) -> str:
    """The one line in which programs differ."""
    return f"    return {list(program)}"


def text(program: Program) -> str:
    return f"# EVOLVE-BLOCK-START\ndef edits():\n{line(program)}\n# EVOLVE-BLOCK-END\n"


def parse(source: str) -> Program:
    """The first program in a text."""
    found = _EDITS.search(source)
    if not found:
        raise ValueError(f"There is no program in {source[:200]!r}.")
    return tuple(json.loads(found[1]))


def child(parent: Program, seed: int, number: int) -> Program:
    """The model's proposal of this number. The same edits come in the same order, whatever the tool.

    In a parent that fails, the new edit takes the place of the one that broke it.
    """
    working = parent if behaviour(parent) else parent[:-1]
    return (*working, random.Random(f"{seed}/{number}").randrange(10**9))


@lru_cache(maxsize=10_000)
def behaviour(program: Program) -> Behaviour | None:
    """None if the program fails."""
    if program == SEED:
        return _drawn(SEED_SCORE, 1, random.Random("seed"))
    draws = random.Random(program[-1])
    parent, lot = behaviour(program[:-1]), draws.random()
    if parent is None or lot > 1 - FAILS:
        return None
    if lot > 1 - FAILS - CHANGES_NOTHING:
        return parent
    gain, loss = draws.expovariate(math.log(2) / GAIN), LOSS * draws.lognormvariate(0, LOSS_SIGMA)
    helps = lot < HELPS * math.exp(min(1, (SEED_SCORE - parent.score) / FADING))
    return _drawn(parent.score + (gain if helps else -loss), draws.lognormvariate(0, SECONDS_SIGMA), draws)


def _drawn(score: float, pace: float, draws: random.Random) -> Behaviour:
    noise = _centred(NOISE, draws)
    return Behaviour(
        score,
        tuple(score + ease + luck for ease, luck in zip(EASE, noise, strict=True)),
        tuple(SECONDS * pace * draws.lognormvariate(0, SECONDS_SIGMA) for _ in range(INSTANCES)),
    )


def _centred(sigma: float, draws: random.Random) -> list[float]:
    values = [draws.gauss(0, sigma) for _ in range(INSTANCES)]
    mean = fmean(values)
    return [value - mean for value in values]


EASE = _centred(DIFFICULTY, random.Random("instances"))
"""What each instance adds to every program's score."""
