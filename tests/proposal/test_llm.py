import random
from dataclasses import replace

import pytest

from evoalloc_core.base.journal import MemoryJournal
from evoalloc_core.base.prompts import Prompts
from evoalloc_core.budget.meter import LimitReached, Meter
from evoalloc_core.models.calls import recorded_calls
from evoalloc_core.models.gateway import Gateway
from evoalloc_core.models.request import Reply
from evoalloc_core.proposal.conditions import Conditions
from evoalloc_core.proposal.mutator import Assignment, Attempt, Program, Proposal, Weakness
from evoalloc_core.proposal.mutators.model import ModelMutator
from evoalloc_core.proposal.mutators.prompt import BYTES_PER_TOKEN, ProposalPrompt
from evoalloc_core.settings.models import ProviderSettings
from evoalloc_core.settings.search import SearchSettings
from tests.support.model_server import ModelServer, Raw, completion

CODE = "import math\n# EVOLVE-BLOCK-START\nx = 1\n# EVOLVE-BLOCK-END\nprint(x)\n"
PARENT = Program("p", CODE, 0.25, {"gap": 3}, "too slow on {{ big }} inputs")
OTHER = Program("o", CODE.replace("x = 1", "x = 77"), 0.5)
GOOD = "DESCRIPTION: Double x.\n<<<<<<< SEARCH\nx = 1\n=======\nx = 2\n>>>>>>> REPLACE"
MUTATOR = ModelMutator(
    description="Pick x.",
    files=["a.py"],
    direction="minimize",
    conditions=Conditions(10, "instances", 512),
    prompts=Prompts(),
    settings=SearchSettings(),
)


def assignment(**fields):
    return Assignment(
        **{"candidate_id": "c", "parent": PARENT, "model": "m", "rng": random.Random(0)} | fields
    )


def propose(*replies, **fields):
    requests = []

    def ask(request):
        reply = replies[len(requests)]
        requests.append(request)
        if isinstance(reply, Exception):
            raise reply
        return reply if isinstance(reply, Reply) else Reply("m", reply)

    return MUTATOR.propose(assignment(**fields), ask), requests


@pytest.mark.parametrize(
    ("operator", "asked"),
    [("diff", "<<<<<<< SEARCH"), ("rewrite", "Rewrite"), ("crossover", "# The second parent")],
)
@pytest.mark.parametrize("reply", [GOOD, "DESCRIPTION: Double x.\n```py\nx = 2\n```"])
def test_each_operator_shows_the_evidence_and_takes_either_form(operator, asked, reply):
    proposal, [request] = propose(reply, operator=operator, inspirations=(OTHER,))
    assert proposal == Proposal(
        code=CODE.replace("1", "2"), operator=operator, description="Double x.", model="m"
    )
    assert (request.role, request.candidate_id) == ("propose", "c")
    assert "Pick x." in request.system and "lower score" in request.system
    for shown in CODE, "0.25", '"gap": 3', PARENT.feedback, "x = 77", asked:
        assert shown in request.user and shown not in request.system


def test_an_unusable_reply_is_asked_for_again_with_the_reason():
    proposal, requests = propose(GOOD.replace("x = 1", "y = 1"), Reply("m", GOOD, "truncated"), GOOD)
    assert proposal.code is not None
    assert len({request.key for request in requests}) == 3
    assert requests[1].user.startswith(requests[0].user) and "not in the program" in requests[1].user
    assert "token limit" in requests[2].user


def test_an_overflow_is_not_asked_for_again():
    proposal, _ = propose(Reply("m", "", "overflow"))
    assert proposal.code is None and "context" in proposal.fault


def test_a_limit_propagates_only_while_nothing_is_paid_for():
    with pytest.raises(LimitReached):
        propose(LimitReached("max_tokens"))
    proposal, _ = propose("No.", LimitReached("max_tokens"))
    assert proposal.code is None and "neither" in proposal.fault


def test_prompts_are_bounded_but_never_cut_the_parents_blocks():
    body = "x = 1\n" + "".join(f"y{n} = {n}\n" for n in range(500))
    huge = Program(
        "h", "data()\n" * 20_000 + CODE.replace("x = 1\n", body), 1.0, {"m": "m" * 10**5}, "f" * 10**5
    )
    _, [request] = propose(GOOD, parent=huge, inspirations=(huge,) * 20)
    sizes = [len(prompt) - len(body) for prompt in (request.user, *request.shorten())]
    assert 60_000 > sizes[0] > sizes[1] > sizes[2] and sizes[2] < 2_000
    assert body in request.shorten()[-1]


def fitted(tokens, operator="diff", **fields):
    prompt = ProposalPrompt(Prompts(), ["a.py"], assignment(**fields), operator)
    return prompt.render(prompt.room(tokens))


def test_the_least_useful_parts_give_way_first_and_the_task_never():
    parts = {
        "parent": replace(PARENT, weaknesses=(Weakness(instance=0, score=0, feedback="weak " * 50),)),
        "attempts": (Attempt("tried " * 50, 0.1, ""),),
        "lessons": ("learned " * 50,),
        "inspirations": (replace(OTHER, code=CODE.replace("x = 1", "x = 1  #" + " idea" * 100)),),
    }
    least, words = fitted(0, **parts), ["weak", "tried", "learned", "idea"]
    for count, tokens in enumerate([0, 200, 350, 500, 800]):
        prompt = fitted(tokens, **parts)
        assert [word for word in words if f"{word} {word}" in prompt] == words[:count]
        assert len(prompt) - len(least) <= tokens * BYTES_PER_TOKEN
        assert CODE in prompt and prompt.endswith("none is applied.")


@pytest.mark.parametrize(("operator", "tokens"), [("diff", 500), ("crossover", 0)])
def test_another_program_that_does_not_fit_is_shown_as_a_diff(operator, tokens):
    long = CODE.replace("x = 1\n", "x = 1\n" + "".join(f"y{n} = {n}\n" for n in range(500)))
    other = replace(OTHER, code=long.replace("y9 = 9", "y9 = 77"))
    prompt = fitted(tokens, operator, parent=replace(PARENT, code=long), inspirations=(other,))
    assert "-y9 = 9\n+y9 = 77" in prompt and prompt.count("y400 =") == 1


def test_a_timeout_is_called_one():
    assert '"timed_out": "No result"' in fitted(100, attempts=(Attempt("Search.", None, "No result", True),))
    _, [request] = propose(GOOD, broken=replace(PARENT, score=None, timed_out=True))
    assert "ran out of time" in request.user


def test_a_long_description_is_kept_but_not_an_endless_one():
    kept, bounded = (propose(GOOD.replace("Double x.", "word " * n))[0].description for n in (300, 10**4))
    assert kept.split() == ["word"] * 300 and len(bounded) <= 2000


def test_the_task_names_what_frozen_code_calls_even_if_a_broken_program_has_lost_it():
    code = CODE.replace("x = 1", "def helper(): pass\ndef rank(): pass\nx = 1") + "rank()\n"
    parent, broken = Program("p", code, 1), Program("b", code.replace("def rank", "def new_rank"), None)
    for fields in ({}, {"broken": broken}):
        _, [request] = propose(GOOD, parent=parent, **fields)
        assert "Frozen code uses `rank`: keep that name" in request.user
    assert "Frozen code uses" not in propose(GOOD)[1][0].user


def test_a_failed_parent_is_to_be_repaired():
    _, [request] = propose(GOOD, parent=Program("p", "x = 1\n", None, feedback="NameError"))
    assert "Make it work" in request.user and "NameError" in request.user and "marker" not in request.user


def test_failed_attempts_are_bounded_counted_and_replayed_over_the_wire():
    answers = iter(
        ["<think>Maybe I", Raw(200, completion(None)), Raw(200, completion(GOOD, finish_reason="length"))]
    )
    meter, journal = Meter(), MemoryJournal()
    with ModelServer(lambda _: next(answers)) as server:
        ask = Gateway([], ProviderSettings(), meter, api_base=server.url).bind(journal, 1)
        first, again = (MUTATOR.propose(assignment(model="openai/m"), ask) for _ in range(2))
    assert first == again and first.code is None
    assert (len(recorded_calls(journal)), meter.spent.tokens) == (3, 360)
