"""Trying a problem and its models before a run spends anything on them."""

import random
from dataclasses import dataclass
from functools import partial

from evoalloc_core.base.direction import differ
from evoalloc_core.base.errors import SEED_FAILED, BadInput, EvoAllocError
from evoalloc_core.base.journal import MemoryJournal
from evoalloc_core.evaluation.trial import Trial
from evoalloc_core.models.request import Reply, Request
from evoalloc_core.programs import blocks
from evoalloc_core.proposal.mutator import Assignment, Program
from evoalloc_core.search.assembly import models_used
from evoalloc_core.search.noise.detection import detect
from evoalloc_core.search.search import Search

BROKEN_UNITS = 8
CHARACTERS_PER_TOKEN = 3.5
_BROKEN = ")( this line is broken on purpose\n"


@dataclass(frozen=True)
class CheckResult:
    seed_score: float
    seconds: float
    """Of one full evaluation."""
    noisy: bool
    ignores_program: bool
    """Whether a broken program scored the same as the seed."""
    isolated: bool
    """Whether the candidate ran in a process of its own."""
    models: dict[str, str | None]
    """What is wrong with each model; None if it answers."""
    proposal_tokens: int
    """A guess, from the seed's prompt and a reply as long as its blocks."""
    proposal_cost: float | None


def check_problem(search: Search) -> CheckResult:
    """Raises `BadInput` if the seed has no score."""
    plan, seed = search.plan, search.problem.seeds[0]
    opener = partial(search.opener, MemoryJournal(), 0, "check", limited=False)
    first = Trial("check", 0, plan).run(opener(seed), "seed")
    evidence = first.evidence()
    if evidence.score is None:
        raise BadInput(f"{SEED_FAILED} ({evidence.status}).\n{evidence.feedback}")
    sample = plan.sample(BROKEN_UNITS)
    expected = first.evidence(sample)
    noisy, _ = detect(first, opener(seed))
    wrecked = blocks.splice(seed, [_BROKEN] * len(blocks.editable(seed)))
    broken = Trial("check", 0, plan).run(opener(wrecked), "seed", sample).evidence()
    tokens, cost = _proposal_size(
        search, Program("seed", seed, evidence.score, evidence.metrics, evidence.feedback)
    )
    models = {name: _trouble_with(search, name) for name in models_used(search.settings)}
    if embedder := search.settings.screen.embedding_model:
        models[embedder.name] = _trouble_with(search, embedder.name, embedding=True)
    return CheckResult(
        seed_score=evidence.score,
        seconds=first.steps[0].seconds,
        noisy=noisy,
        ignores_program=not broken.failed and not differ(broken.score or 0, expected.score or 0),
        isolated=all(result.isolated for result in first.results.values()),
        models=models,
        proposal_tokens=tokens,
        proposal_cost=cost,
    )


def _trouble_with(search: Search, model: str, *, embedding: bool = False) -> str | None:
    request = Request(
        key="check",
        role="check",
        model=model,
        system="Be brief.",
        user="Answer with the word OK.",
        embedding=embedding,
    )
    try:
        reply = search.gateway.bind(MemoryJournal(), 0)(request)
    except EvoAllocError as error:
        return str(error).removesuffix(", then resume the run.")
    return f"its reply was {reply.trouble}" if reply.trouble in ("empty", "refused") else None


def _proposal_size(search: Search, seed: Program) -> tuple[int, float | None]:
    if not search.settings.models:
        return 0, 0.0
    requests: list[Request] = []

    def record(request: Request) -> Reply:
        requests.append(request)
        return Reply(request.model, "", "overflow")

    models = search.settings.models
    assignment = Assignment(
        candidate_id="check",
        parent=seed,
        inspirations=(seed, seed),
        model=models[0].handle,
        rng=random.Random(0),
    )
    search.mutator.propose(assignment, record)
    if not requests:  # a plug-in mutator need not ask a model
        return 0, 0.0
    read = round(len(requests[0].system + requests[0].user) / CHARACTERS_PER_TOKEN)
    written = 200 + round(sum(map(len, blocks.bodies(seed.code))) / CHARACTERS_PER_TOKEN)
    costs = [search.gateway.price(model.handle, read, written) for model in models]
    known = [cost * model.weight for cost, model in zip(costs, models, strict=True) if cost is not None]
    return read + written, sum(known) / sum(m.weight for m in models) if len(known) == len(models) else None
