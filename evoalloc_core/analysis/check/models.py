"""Whether the models answer, and what a proposal will cost."""

import random

from evoalloc_core.base.errors import EvoAllocError
from evoalloc_core.base.journal import MemoryJournal
from evoalloc_core.models.request import Reply, Request
from evoalloc_core.programs import blocks
from evoalloc_core.proposal.mutator import Assignment, Program
from evoalloc_core.search.assembly import models_used
from evoalloc_core.search.search import Search

CHARACTERS_PER_TOKEN = 3.5


def model_troubles(search: Search) -> dict[str, str | None]:
    """What is wrong with each model; None if it answers."""
    models = {name: _trouble_with(search, name) for name in models_used(search.settings)}
    if embedder := search.settings.screen.embedding_model:
        models[embedder.name] = _trouble_with(search, embedder.name, embedding=True)
    return models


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


def proposal_size(search: Search, seed: Program) -> tuple[int, float | None]:
    """The tokens and the price of one, guessed from the seed's prompt and a reply as long as its blocks."""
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
