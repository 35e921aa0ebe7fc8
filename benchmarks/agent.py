"""What the LLM agent costs and saves, with a scripted model that bills by length.

    python benchmarks/agent.py [--seeds 5] [--problem scheduling] [--only ROW ...]

The model is sent the product's own prompts, and is charged a token for every 4 characters of a prompt, a
reply or its schema. A proposal is an edit by the built-in mutator, padded to 800 tokens. The model answers
the agent from the text of the prompt alone. Each run of the agent is paired with one of `learned`, on as many
proposals.
"""

import argparse
import json
import math
import random
import re
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import pairwise, takewhile
from statistics import fmean
from typing import Any

from in_process import Finished, built_in_runner, search_in_process

from evoalloc_core.allocation.agent.discretion import CHANGED
from evoalloc_core.allocation.cases import ASKED
from evoalloc_core.base.journal import Journal
from evoalloc_core.models.calls import Tries
from evoalloc_core.models.gateway import Gateway
from evoalloc_core.models.request import Ask, Reply, Request
from evoalloc_core.problems.prepare import prepare
from evoalloc_core.proposal.mutator import Assignment, Proposal
from evoalloc_core.proposal.mutators.syntax.mutation import mutate
from evoalloc_core.records.tables import ALLOCATOR_ROLES, Case, LlmCall
from evoalloc_core.search.search import Search
from evoalloc_core.settings.layers import Layer

CHARACTERS_PER_TOKEN = 4
PROPOSAL_TOKENS = 800
PRICE = 0.04
LATENCY, TIMED_GENERATIONS = 3, 7
"""Round trips are counted in a short run of its own, in which each of the agent's requests takes this many
seconds. That is far longer than a race, so requests that do not wait for each other overlap."""
SENTENCE = "the rule weighs each job by its slack and its cost so that urgent and cheap jobs run first"


@dataclass(frozen=True)
class Scenario:
    generations: int = 12
    rewrites: bool = False
    """Whether the padding is new lines of the program, and so of its diff. Otherwise it is prose."""
    words: int = 10
    """In each reason that the model gives. Its other texts are in proportion."""
    characters: int = CHARACTERS_PER_TOKEN
    """For each token that it bills."""
    reasoning: int = 0
    """Hidden tokens that it bills for each answer to the agent."""
    careless: float = 0
    """The share of openings that it discards by lot, against the evidence."""
    settings: Mapping[str, Any] = field(default_factory=dict)


SCENARIOS = {
    "usual": Scenario(),
    "3 generations": Scenario(3),
    "rewrites": Scenario(rewrites=True),
    "wordy": Scenario(words=60),
    "reasoning": Scenario(characters=3, reasoning=2000),
    "careless": Scenario(careless=0.5),
    "measured price": Scenario(settings={"allocator.proposal_work": None}),
    "per candidate": Scenario(settings={"allocator.batch": False}),
}


class ScriptedModel(Gateway):
    """Takes the place of the gateway. It also stands before the mutator, to learn each proposal's parent."""

    def __init__(self, search: Search, scenario: Scenario, latency: float) -> None:
        settings = search.settings
        super().__init__(settings.models, settings.provider, search.meter, api_base=settings.api_base)
        self._scenario, self._latency, self._seed, self._mutator = (
            scenario,
            latency,
            search.seed,
            search.mutator,
        )
        self._parents: dict[str | None, str] = {}
        self.spans: dict[int, list[tuple[float, float]]] = defaultdict(list)
        """For each generation, when each of the agent's requests began and ended."""
        self.prompts: list[str] = []
        """Those that asked for decisions, in order."""

    def propose(self, assignment: Assignment, ask: Ask) -> Proposal:
        self._parents[assignment.candidate_id] = assignment.parent.code
        return self._mutator.propose(assignment, ask)

    def bind(self, journal: Journal, generation: int) -> Ask:
        return partial(self._answer, journal, generation)

    def _answer(self, journal: Journal, generation: int, request: Request) -> Reply:
        prompt, began = f"{request.system}\n\n{request.user}", time.monotonic()
        scenario, schema, hidden = self._scenario, "", 0
        if request.role in ALLOCATOR_ROLES:
            said = answer(request.role, request.user, scenario.words)
            for each in said.get("answers", ()) if request.role == "decision" else ():
                if random.Random(f"{self._seed}/{each['id']}").random() < scenario.careless:
                    each["action"] = "DISCARD"
            text, hidden = json.dumps(said), scenario.reasoning
            schema = json.dumps(request.schema.model_json_schema()) if request.schema else ""
            time.sleep(self._latency)
            self.spans[generation].append((began, time.monotonic()))
            self.prompts += [prompt] * (request.role in ("decision", "continuation"))
        elif request.role == "propose":
            rng = random.Random(f"{self._seed}/{request.key}")
            text = proposal(self._parents[request.candidate_id], rng, rewrite=self._scenario.rewrites)
        else:
            text = f"- {prose(20)}"
        call = LlmCall(
            generation=generation,
            candidate_id=request.candidate_id,
            role=request.role,
            model=request.model,
            status="ok",
            input_tokens=math.ceil(len(prompt + schema) / scenario.characters),
            output_tokens=math.ceil(len(text) / scenario.characters) + hidden,
            cost=None,
            seconds=0.0,
            prompt=prompt,
            reply=text,
        )
        self._meter.charge(call)
        Tries(journal, request.key, request.about).add(call)
        return Reply(request.model, text, tokens=call.input_tokens + call.output_tokens)


def prose(words: int, rng: random.Random | None = None) -> str:
    return " ".join((rng or random.Random(words)).choices(SENTENCE.split(), k=words))


def proposal(parent: str, rng: random.Random, *, rewrite: bool) -> str:
    mutation = mutate(re.sub(r"(?m)^# pad .*\n", "", parent), rng)
    assert mutation is not None
    found = re.search(r"(?s)(# EVOLVE-BLOCK-START\n)(.*# EVOLVE-BLOCK-END)", mutation.code)
    assert found is not None
    head, padding = f"DESCRIPTION: {mutation.description}; {prose(25, rng)}\n", ""
    while len(head + padding + found[0]) < PROPOSAL_TOKENS * CHARACTERS_PER_TOKEN:
        padding += f"{'# pad ' * rewrite}{prose(12, rng)}\n"
    before, inside = ("", padding) if rewrite else (padding, "")
    return f"{head}{before}```python\n{found[1]}{inside}{found[2]}\n```"


def answer(role: str, prompt: str, words: int) -> dict[str, Any]:
    """It discards an edit that it is shown to have failed before, and continues one that is ahead."""
    if role == "strategy_update":
        return {"rationale": prose(3 * words), "selectivity": "medium", "text": prose(min(150, 6 * words))}
    if role == "experience_update":
        held, cases = (re.findall(rf'(?m)^{{"id": "({kind}\d[^"]*)"', prompt) for kind in "eg")
        wording = {"applies_when": prose(min(30, words)), "tendency": prose(min(30, words))}
        room = [{"operation": "DELETE", "experience_id": name} for name in held[:-3]]
        return {"operations": [*room, {"operation": "ADD", **wording, "support": cases[-3:]}]}
    reason = {"reason": prose(words), "experience_ids": []}
    opening = "PARTIAL_EVAL" if "PARTIAL_EVAL" in prompt else "FULL_EVAL"
    if "Allowed actions:" in prompt:
        seen = re.search(
            r'Its partial evaluation\n.*"partial_score": (\S+), "best_on_that_part": (\S+),', prompt
        )
        ahead = seen and "null" not in seen.groups() and float(seen[1]) > float(seen[2])
        return reason | {"action": opening if role == "decision" else "CONTINUE_TO_FULL" if ahead else "STOP"}
    failed, answers = re.findall(r'(?m)^"([^;\n]*);.*": (?:failed|no gain)', prompt), []
    for name, text in re.findall(r"(?s)# Candidate (\S+)\n(.*?)(?=\n# Candidate |$)", prompt):
        if seen := re.search(r"score (\S+) to its (\S+)\.", text):
            action = "CONTINUE" if float(seen[1]) > float(seen[2]) else "STOP"
        else:
            action = "DISCARD" if text[1:].partition(";")[0] in failed else opening
        second = {"challenger": action} if "# Challenger" in prompt else {}
        answers.append({"id": name, **reason, "action": action, **second})
    return {"answers": answers}


def evolve(
    problem: str, allocator: str, scenario: Scenario, seed: int, latency: float = 0
) -> tuple[Finished, ScriptedModel]:
    settings = {
        "seed": seed,
        "model": "openai/scripted",
        "api_base": "http://127.0.0.1/never-asked",
        "allocator": allocator,
        "allocator.proposal_work": PRICE,
        "max_candidates": 8 * scenario.generations,
        "evaluation.noisy": False,
    }
    prepared = prepare(problem, flags=[Layer("the benchmark", settings), Layer("the row", scenario.settings)])

    def adjust(search: Search) -> None:
        search.gateway = search.mutator = ScriptedModel(search, scenario, latency)

    done = search_in_process(prepared.problem, prepared.settings, built_in_runner(problem), adjust)
    assert isinstance(done.search.gateway, ScriptedModel)
    return done, done.search.gateway


@cache
def by_learned(problem: str, generations: int, rewrites: bool, price: float | None, seed: int) -> Finished:
    """Rows that differ only in the agent's model share it."""
    scenario = Scenario(generations, rewrites, settings={"allocator.proposal_work": price})
    return evolve(problem, "learned", scenario, seed)[0]


def in_a_row(spans: Sequence[tuple[float, float]]) -> int:
    """The most requests of which each began after the one before had ended."""
    count, free = 0, -math.inf
    for began, ended in sorted(spans, key=lambda span: span[1]):
        if began >= free:
            count, free = count + 1, ended
    return count


def shared_start(first: str, second: str) -> int:
    """How many characters two texts begin with alike."""
    return sum(1 for _ in takewhile(bool, map(str.__eq__, first, second)))


def saved(done: Finished) -> float:
    """What denials saved, as a share of the work that there would have been without them."""
    ledger = done.search.latest.ledger
    return ledger.saved_work / (ledger.work + ledger.saved_work)


def best(done: Finished) -> float:
    return done.search.score(done.search.latest.best_id) or 0.0


def row(problem: str, scenario: Scenario, seeds: range) -> list[str]:
    agent, models = zip(*(evolve(problem, "evoalloc", scenario, seed) for seed in seeds), strict=True)
    price = scenario.settings.get("allocator.proposal_work", PRICE)
    learned = [by_learned(problem, scenario.generations, scenario.rewrites, price, seed) for seed in seeds]
    shares = [(spent := done.search.latest.ledger).allocator_tokens / spent.tokens for done in agent]
    short = replace(scenario, generations=min(scenario.generations, TIMED_GENERATIONS))
    timed = evolve(problem, "evoalloc", short, seeds[0], LATENCY)[1]
    pairs = [pair for model in models for pair in pairwise(model.prompts)]
    repeated = sum(shared_start(*pair) for pair in pairs) / max(1, sum(len(b) for _, b in pairs))
    ours, theirs = fmean(map(saved, agent)), fmean(map(saved, learned))
    worst = min(saved(a) / saved(b) if saved(b) > 0 else 1 for a, b in zip(agent, learned, strict=True))
    revisions = fmean(sum(call.role.endswith("update") for call in done.only(LlmCall)) for done in agent)
    notes = [step for done in agent for case in done.only(Case) for step in case.notes.get("steps", ())]
    bests = [
        fmean(sum(c.outcome == "new_best" for c in d.only(Case)) for d in side) for side in (agent, learned)
    ]
    return [
        f"{fmean(shares):.1%} ({max(shares):.1%})",
        str(max(map(in_a_row, timed.spans.values()), default=0)),
        f"{repeated:.0%}",
        f"{revisions:.1f}",
        ", ".join(f"{sum(key in note for note in notes) / len(seeds):.0f}" for key in (ASKED, CHANGED)),
        f"{ours:.0%}, {theirs:.0%}",
        f"{ours / theirs:.0%} ({worst:.0%})" if theirs > 0 else "–",
        f"{bests[0]:.1f}, {bests[1]:.1f}",
        f"{fmean(map(best, agent)):.4f}, {fmean(map(best, learned)):.4f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--problem", default="scheduling")
    parser.add_argument("--only", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    given = parser.parse_args()
    columns = ["run", "share of tokens (worst)", "round trips", "prefix", "revisions", "asked, changed"]
    columns += [
        "work saved: agent, learned",
        "ratio (worst)",
        "new bests: agent, learned",
        "best: agent, learned",
    ]
    print("| " + " | ".join(columns) + " |\n|" + " --- |" * len(columns))
    for name in given.only:
        cells = row(given.problem, SCENARIOS[name], range(1, given.seeds + 1))
        print("| " + " | ".join([name, *cells]) + " |", flush=True)


if __name__ == "__main__":
    main()
