"""Simulated models of differing price and skill, and the problem that they work on.

A program is a number in each evolve block, and its score is their sum. A model reads the real prompt and
writes a real reply. An edit raises a block's number by chance, less often the nearer it is to the model's
ceiling, and otherwise lowers it. Operators, inspirations and descriptions make no difference.
"""

import random
import re
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from in_process import Finished, FunctionRunner, search_in_process

from evoalloc_core.base.journal import Journal
from evoalloc_core.base.prompts import Prompts
from evoalloc_core.evaluation.runner import Call
from evoalloc_core.models.calls import Tries
from evoalloc_core.models.gateway import Gateway
from evoalloc_core.models.request import Ask, Reply, Request
from evoalloc_core.problems.problem import Contract, Problem
from evoalloc_core.records.tables import Case, LlmCall
from evoalloc_core.search.search import Search
from evoalloc_core.settings.layers import Layer, resolve
from evoalloc_core.settings.run import Settings

PRICES = {"cheap": 1.0, "strong": 6.0}
"""US dollars per million tokens."""
TOKENS = 1000
"""Of any request, so a repair costs as much as a proposal."""
MONEY = 0.24
"""40 requests to the strong model, or 240 to the cheap one."""
_NUMBER = re.compile(r"^q\d+ = (\S+)$", re.MULTILINE)


@dataclass(frozen=True)
class Skill:
    chance: float
    """That an edit helps, far from the ceiling."""
    step: float
    """The mean size of a gain."""
    ceiling: float
    bugs: float = 0.1
    """The chance that an edit crashes, whether or not its idea is good."""
    mends: float = 0.6


@dataclass(frozen=True)
class World:
    skills: Mapping[str, Skill]
    blocks: Sequence[float] = (1.0,)
    """How much each block's gains are worth."""
    instances: int = 1

    @property
    def problem(self) -> Problem:
        return Problem("simulated", Path(), "initial.py", (_program([0.0] * len(self.blocks), False),))

    @property
    def contract(self) -> Contract:
        return Contract("instances", tuple(range(self.instances)))

    def reply(self, request: Request, rng: random.Random) -> str:
        skill = self.skills[request.model]
        numbers = [float(number) for number in _NUMBER.findall(request.user)[: len(self.blocks)]]
        if "The current program fails" in request.user:
            broken = rng.random() > skill.mends
            numbers[0] -= rng.random() * 1e-6  # so that a failed repair is no duplicate
        else:
            aim = re.search(r"change only evolve block (\d+)", request.user)
            block = int(aim[1]) - 1 if aim else rng.randrange(len(numbers))
            room = max(0.0, 1 - numbers[block] / skill.ceiling)
            size = rng.expovariate(1 / skill.step)
            numbers[block] += size * self.blocks[block] if rng.random() < skill.chance * room else -size
            broken = rng.random() < skill.bugs
        return f"DESCRIPTION: an edit\n```python\n{_program(numbers, broken)}```"

    def evaluate(self, code: str, call: Call) -> float:
        """Instances differ, and their differences cancel in a full evaluation."""
        if "broken = True" in code:
            raise RuntimeError("a simulated bug")
        noise = random.Random(f"{code}/{call.index // 2}").gauss(0, 1) if self.instances > 1 else 0.0
        paired = 1 if call.index % 2 else -1
        return sum(map(float, _NUMBER.findall(code))) + paired * noise


class SimulatedGateway(Gateway):
    """Keeps real accounts and sends nothing. A generation's requests are all in flight at once."""

    def __init__(self, search: Search, world: World) -> None:
        settings = search.settings
        super().__init__(settings.models, settings.provider, search.meter, api_base=settings.api_base)
        self._world, self._seed = world, search.seed

    def bind(self, journal: Journal, generation: int) -> Ask:
        return partial(self._answer, journal, generation)

    def _answer(self, journal: Journal, generation: int, request: Request) -> Reply:
        text = self._world.reply(request, random.Random(f"{self._seed}/{request.key}"))
        cost = TOKENS * PRICES[request.model] / 1e6
        call = LlmCall(
            generation=generation,
            candidate_id=request.candidate_id,
            role=request.role,
            model=request.model,
            status="ok",
            input_tokens=TOKENS,
            output_tokens=0,
            cost=cost,
            seconds=0.0,
            prompt=request.user,
            reply=text,
        )
        self._meter.charge(call)
        Tries(journal, request.key).add(call)
        return Reply(request.model, text)


def settings_for(seed: int, models: Sequence[str], changes: Mapping[str, Any]) -> Settings:
    listed = [
        {"name": f"openai/{name}", "label": name, "input_price": PRICES[name], "output_price": PRICES[name]}
        for name in models
    ]
    usual = {
        "seed": seed,
        "models": listed,
        "api_base": "http://127.0.0.1/never-asked",
        "max_cost": MONEY,
        "allocator": "full",
        "evaluation.noisy": False,
        "search.lesson_interval": 0,
        "search.inspirations": 0,
    }
    return resolve([Layer("the simulation", usual), Layer("the comparison", changes)])


def simulate(world: World, settings: Settings, problem: Problem | None = None, **parts: Any) -> Finished:
    """`parts` replace those of the search."""

    def adjust(search: Search) -> None:
        vars(search).update(parts, gateway=SimulatedGateway(search, world))

    runner = FunctionRunner(world.contract, world.evaluate)
    with (
        patch("evoalloc_core.base.threads.spawn", _at_once),
        patch("evoalloc_core.search.generation.spawn", _at_once),
        patch("evoalloc_core.search.finishing.spawn", _at_once),
        patch("evoalloc_core.search.assembly.Prompts", lambda _: _prompts()),
    ):
        return search_in_process(problem or world.problem, settings, runner, adjust)


def _at_once(work: Callable[[], object], _halted: object) -> Future[object]:
    """Nothing here waits, so threads would only cost time."""
    future = Future[object]()
    future.set_result(work())
    return future


def gain(done: Finished) -> float:
    """The best score that `max_cost` paid for. What the last generation spent beyond it buys nothing."""
    left, unpaid = (done.search.settings.max_cost or float("inf")) + 1e-9, set()
    for call in done.only(LlmCall):
        if (left := left - (call.cost or 0.0)) < 0:
            unpaid.add(call.candidate_id)
    return max(case.score or 0.0 for case in done.only(Case) if case.candidate_id not in unpaid)


@cache
def _prompts() -> Prompts:
    """Compiled once for all runs."""
    return Prompts()


def _program(numbers: Sequence[float], broken: bool) -> str:
    bodies = [f"q{index} = {number:.9f}\n" for index, number in enumerate(numbers)]
    bodies[0] += f"broken = {broken}\n"
    return "".join(f"# EVOLVE-BLOCK-START\n{body}# EVOLVE-BLOCK-END\n" for body in bodies)
