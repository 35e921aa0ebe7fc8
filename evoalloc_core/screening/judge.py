"""A model's second opinion on two programs whose embeddings are close."""

import difflib
import json

from evoalloc_core.base.prompts import Prompts, clip
from evoalloc_core.budget.meter import LimitReached
from evoalloc_core.models.request import Ask, Request
from evoalloc_core.records.tables import Candidate

_LONGEST = 24_000


def finds_same(model: str, earlier: Candidate, candidate: Candidate, prompts: Prompts, ask: Ask) -> bool:
    """Only a plain `SAME` rejects: a lost idea costs more than a spare evaluation."""
    before, after = earlier.code or "", candidate.code or ""
    change = "\n".join(difflib.unified_diff(before.splitlines(), after.splitlines(), lineterm=""))
    if len(change) > _LONGEST:  # the part cut off might be the one that matters
        return False
    request = Request(
        key=f"judge/{candidate.candidate_id}",
        role="judge",
        model=model,
        system=prompts.render("judge_system"),
        user=prompts.render("judge", earlier=json.dumps(clip(before, _LONGEST)), change=json.dumps(change)),
        candidate_id=candidate.candidate_id,
    )
    try:
        reply = ask(request)
    except LimitReached:
        return False
    answer = reply.answer.strip()
    return not reply.trouble and answer.rpartition("\n")[2].strip(" *`.").upper() == "SAME"
