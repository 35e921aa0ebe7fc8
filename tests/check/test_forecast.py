"""The forecast, against what runs then spend."""

import json
import random
from types import SimpleNamespace

import pytest

from evoalloc import Proposal, register_mutator
from evoalloc_core.analysis.forecast import words
from evoalloc_core.analysis.forecast.forecasting import forecast
from evoalloc_core.analysis.forecast.rates import Rate
from evoalloc_core.budget.ledger import Ledger
from evoalloc_core.problems.prepare import prepare
from evoalloc_core.problems.problem import Contract
from evoalloc_core.search.assembly import assemble
from evoalloc_core.settings.layers import Layer
from tasks.run.expecting import tell_what_to_expect
from tasks.run.resuming import resume
from tests.support import scripted
from tests.support.model_server import ModelServer, Raw, completion
from tests.support.runs import open_run, play, write_problem

PRICED = [{"name": scripted.MODEL, "input_price": 1, "output_price": 4}]
NEVER_ASKED = "http://127.0.0.1:9/v1"
CENT = Rate(tokens=1000, dollars=0.01, seconds=10)


def poor_edits(request):
    """Bills by length. Every edit is a clear loser, so that a budget would go a long way."""
    text = scripted.script(request) if request.schema else "None so far."
    if "EVOLVE-BLOCK-START" in request.user and not request.schema:
        text = scripted.edit(f"0.5 * x - {random.Random(request.user).uniform(5, 50)}", "A careless edit.")
    text = text if isinstance(text, str) else json.dumps(text)
    read, written = len(request.system + request.user) // 4, len(text) // 4 if request.schema else 800
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    return Raw(200, completion(text, usage=usage))


@pytest.fixture
def opened(store, tmp_path):
    problem = write_problem(tmp_path / "p")
    return lambda name="r", **settings: open_run(store, problem, name, **{"api_base": NEVER_ASKED} | settings)


@pytest.fixture
def expected(tmp_path):
    """The forecast where a proposal takes a cent and 10 s, and the seed took `seconds`."""

    def make(seconds=100, workers=2, **settings):
        layer = Layer("the test", {"models": PRICED, "api_base": NEVER_ASKED} | settings)
        prepared = prepare(str(write_problem(tmp_path / "p")), flags=[layer])
        runner, contract = SimpleNamespace(capacity=workers), Contract("instances", tuple(range(12)))
        search = assemble(prepared.problem, prepared.settings, runner, contract)
        return forecast(search, (CENT, CENT), Ledger(seed_work=1, evaluation_seconds=seconds))

    return make


def told(session):
    lines = []
    tell_what_to_expect(session, lines.append)
    return lines


def test_with_only_a_budget_the_bill_is_as_forecast_and_at_most_3_times_that_of_full(opened):
    spent, said = {}, {}
    with ModelServer(poor_edits) as server:
        for name in ("evoalloc", "full"):
            with opened(name, models=PRICED, api_base=server.url, budget=8, allocator=name) as session:
                asked, said[name] = len(server.requests), told(session)
                assert len(server.requests) == asked
                session.run(play)
                spent[name] = session.run_row()
    assert 2 * spent["full"].cost < spent["evoalloc"].cost <= 3 * spent["full"].cost
    own, full, bound, measured = said["evoalloc"]
    for line, run in ((own, "evoalloc"), (measured, "evoalloc"), (full, "full"), (said["full"][0], "full")):
        low, high = (float(word.strip("$,.")) for word in line.split() if word.startswith("$"))
        assert low <= spent[run].cost <= high
    assert "3 times" in bound


@pytest.mark.parametrize(
    ("settings", "limit", "proposals"),
    [
        ({"budget": 40}, "budget", (40, 50)),
        ({"full_evals": 40}, "full_evals", (40, 50)),
        ({"budget": 40, "max_candidates": 7}, "max_candidates", (7, 7)),
        ({"max_cost": 2}, "max_cost", (200, 200)),
        ({"max_tokens": 30_000}, "max_tokens", (30, 30)),
        ({"patience": 3}, "max_candidates", (2000, 2000)),
    ],
)
def test_it_names_the_limit_that_ends_the_run(expected, settings, limit, proposals):
    found = expected(allocator="full", **settings)
    assert (found.run.limits, found.run.proposals, found.guarded) == ((limit,), proposals, False)
    assert found.run.dollars == pytest.approx([count / 100 for count in proposals])


def test_only_the_default_limit_on_proposals_is_said_to_bound_the_bill(expected):
    default = expected(budget=40)
    assert default.guarded
    assert default.full.dollars.high < default.run.dollars.high < 3 * default.full.dollars.high
    assert not expected(budget=40, max_cost=50).guarded
    assert not expected(budget=40, preset="paper").guarded


def test_the_clock_follows_workers_concurrency_and_lag(expected):
    def seconds(**settings):
        return expected(allocator="full", max_candidates=800, **settings).run.seconds.high

    assert seconds(workers=1) == pytest.approx(800 * 200, rel=0.02)
    assert seconds(workers=8) == pytest.approx(100 * (10 + 200), rel=0.05)
    assert seconds(seconds=0.01, provider={"concurrency": 1}) == pytest.approx(800 * 10, rel=0.05)
    assert seconds(seconds=0.01, lag=3) == pytest.approx(100 * 12 / 4, rel=0.1)
    assert expected(max_time=3600).run.limits == ("max_time",)


def test_a_run_against_the_clock_is_expected_to_get_through_more_proposals(expected):
    def most(**settings):
        return expected(max_time=3600, **settings).run.proposals.high

    usual = most(max_cost=100, allocator={"risk": 0.1})
    assert most(max_cost=100) > 2 * usual
    assert most() == usual  # it is billed, and has no limit of the user's


def test_the_larger_cost_is_judged_in_dollars_once_workers_have_a_price(expected):
    by_time, by_price = expected(), expected(evaluation={"price": 0.01})
    assert (by_time.larger_cost, by_time.currency) == ("evaluation", "seconds")
    assert (by_price.larger_cost, by_price.currency) == ("proposals", "dollars")
    assert by_price.full.dollars.low > by_time.full.dollars.low
    assert expected(allocator={"proposal_work": 10}).larger_cost == "proposals"


def test_a_model_with_no_price_is_forecast_in_tokens(opened):
    with opened(models=[*PRICED, {"name": "openai/other"}]) as session:
        own, _, advice = told(session)
    assert " tokens" in own
    assert "$" not in own
    assert "give openai/other an input_price" in advice


def test_a_solvers_tokens_count_once_the_seed_has_shown_them(opened):
    with opened(models=PRICED, solver={"enabled": True}, budget=10, allocator="full") as session:
        assert "leaves out what evaluation costs" in told(session)[0]
        seed = Ledger(seed_work=1, evaluation_seconds=1, solver_tokens=50_000, solver_cost=1)
        found = forecast(session.search, (CENT, CENT), seed)
        assert "in dollars" in words.larger_cost(found, session.search.settings)
    assert found.run.dollars.low > 7


def test_a_plug_in_is_not_tried_out(opened):
    class Costly:
        def propose(self, assignment, ask):
            calls.append(assignment)
            return Proposal(code=None, operator="none")

    calls = []
    register_mutator("costly", Costly())
    with opened(models=PRICED, mutator="costly") as session:
        assert (told(session), calls) == ([], [])


def test_a_resumed_run_is_forecast_from_its_new_proposals(opened, store):
    with opened(max_candidates=2, allocator="full", evaluation={"price": 1}) as session:
        assert told(session)[0].startswith("Expect 2 proposals, until --max-candidates is reached.")
        session.run(play)
    with resume(store, "r", [Layer("the test", {"max_candidates": 11})]) as session:
        lines = told(session)
        assert lines == []
        session.run(play)
    (line,) = lines
    assert line.startswith("At the rates so far, expect in all 11 proposals")
