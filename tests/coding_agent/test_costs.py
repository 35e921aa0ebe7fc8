"""What a coding agent costs: counted where it says so, and otherwise unknown."""

import json
import random

import pytest

from evoalloc_core.base.errors import EvoAllocError
from evoalloc_core.base.threads import spawn
from evoalloc_core.budget.ledger import Ledger
from evoalloc_core.budget.prices import measure_prices
from evoalloc_core.proposal.coding_agent.reports import read_report
from evoalloc_core.proposal.policy.returns import Returns, Yield
from evoalloc_core.settings.layers import Layer, resolve
from tasks.run.expecting import tell_what_to_expect
from tasks.run.resuming import resume
from tests.support.model_server import ModelServer
from tests.support.runs import open_run, play, rows, run
from tests.support.scripted import MODEL, script
from tests.support.waiting import until

# Shortened from what each printed when it was run against a scripted model.
CLAUDE_CODE = (
    '{"stop_reason":"end_turn","total_cost_usd":0.024,"usage":{"input_tokens":3000,'
    '"cache_creation_input_tokens":600,"cache_read_input_tokens":15000,"output_tokens":300,"iterations":[]},'
    '"is_error":false,"result":"Done.\\nDESCRIPTION: A steeper line.","type":"result"}'
)
CODEX = """\
{"type":"turn.started"}
{"type":"item.completed","item":{"id":"item_1","type":"command_execution","exit_code":0}}
{"type":"item.completed","item":{"id":"item_2","type":"agent_message","text":"DESCRIPTION: A steeper line."}}
{"type":"turn.completed","usage":{"input_tokens":12000,"cached_input_tokens":10000,"output_tokens":200}}
"""
AIDER = """\
Tokens: 3.5k sent, 120 received. Cost: $0.0098 message, $0.0098 session.
DESCRIPTION: A steeper line.

Tokens: 12k sent, 2.0k cache hit, 1.1k received. Cost: $0.03 message, $0.04
session.
Applied edit to initial.py
"""
MINI = "mini-swe-agent (step 1, $0.01):\n\nmini-swe-agent (step 2, $0.02):\n**DESCRIPTION:** A steeper line."
SILENT = Ledger(unpriced=1, agent_calls=1, agent_unpriced=1, agent_uncounted=1)


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (CLAUDE_CODE, (0.024, 18600, 300)),
        (f'[{{"type":"assistant","message":{{}}}},{CLAUDE_CODE}]', (0.024, 18600, 300)),
        (CODEX, (None, 12000, 200)),
        (AIDER, (0.04, 15500, 1220)),
        (MINI, (0.02, 0, 0)),
        (MINI.replace("01", "00").replace("02", "00"), (None, 0, 0)),
        ('{"total_cost_usd": NaN}\n{"total_cost_usd": -1}\n{\nDESCRIPTION: A steeper line.', (None, 0, 0)),
    ],
)
def test_the_reports_of_well_known_agents_are_read(output, expected):
    report = read_report(output)
    assert (report.cost, report.input_tokens, report.output_tokens) == expected
    assert report.description == "A steeper line."


def costs(store):
    (found,) = rows(
        store,
        """select (select cost from runs), (select last(cost order by generation) from progress),
            (select cost from spend where model = 'coding-agent'), (select proposals_dollars from savings)""",
    )
    return list(found.values())


def test_a_reported_cost_counts_toward_the_limit_which_lets_a_running_call_finish(store, problem, agent):
    """The price is too low, so two calls start, and the first to end uses up the limit."""
    settings = agent("linger+edit+bill,edit+bill", price=0.125)
    with open_run(store, problem, agent=settings, max_cost=0.25) as session:
        meter = session.search.meter
        running = spawn(lambda: session.run(play), meter.halted)
        until((waiting := agent.log / "0" / "waiting").exists)
        until(meter.reached)
        assert not session.search.coding_agent._must_stop()
        waiting.unlink()
        running.result()
    ran = rows(store, "select stop_reason, candidates, tokens from runs")
    assert ran == [{"stop_reason": "max_cost", "candidates": 2, "tokens": 2000}]
    assert len(agent.calls) == 2 and costs(store) == [0.5] * 4


def test_a_call_that_reports_nothing_among_others_counts_as_their_mean(store, problem, agent):
    with open_run(store, problem, agent=agent("edit+bill,crash"), max_tokens=3000) as session:
        session.run(play)
    assert rows(store, "select stop_reason, cost from runs") == [{"stop_reason": "max_tokens", "cost": None}]
    assert (len(agent.calls), session.search.meter.spent.dollars(None)) == (3, 0.75)


def test_a_limit_that_cannot_be_kept_stops_the_run_after_one_call(store, problem, agent):
    with pytest.raises(
        EvoAllocError, match=r"reported no cost, so --max-cost cannot be kept to.*agent\.price"
    ):
        run(store, problem, agent=agent("edit", concurrency=1), max_cost=1)
    assert len(agent.calls) == 1

    with resume(store, "r", [Layer("the test", {"agent.price": 0.5})]) as session:
        session.run(play)
    assert rows(store, "select candidates from runs") == [{"candidates": len(agent.calls)}]
    assert [row["cost"] for row in rows(store, "select cost from llm_calls order by all")] == [0.5, None]


def test_an_unreported_cost_is_unknown_everywhere(store, problem, agent, cli_here):
    said = []
    with open_run(store, problem, agent=agent("edit"), max_candidates=2) as session:
        tell_what_to_expect(session, said.append)
        (warning,) = [notice.text for notice in session.opening_notices if "agent" in notice.text]
        assert "not in the sandbox" in warning and "fake_agent.py" in warning
        assert not session.search.driver.free_proposals
        session.run(play)
    assert said[0] == "Expect 2 proposals, until --max-candidates is reached."
    assert "What the coding agent costs is unknown" in said[-1]
    assert costs(store) == [None] * 4
    assert "at an unknown cost" in cli_here("show", "r").stdout

    with resume(store, "r") as session:
        tell_what_to_expect(session, said.append)
    assert said[-1] == warning


def test_check_names_the_command_and_does_not_run_it(problem, agent, cli_here):
    done = cli_here(
        "check", problem, "--set", f"agent.command={json.dumps(agent('edit')['command'])}", "--json"
    )
    found = json.loads(done.stdout)
    assert any("not in the sandbox" in note for note in found["notes"]) and not agent.calls
    assert found["proposal_cost"] is None and found["forecast"]["run"]["dollars"] is None
    assert found["forecast"]["run"]["proposals"][1] <= 60


def test_an_agent_alone_has_small_default_limits():
    alone = [Layer("the test", {"agent": "agent {prompt}"})]
    settings = resolve(alone)
    assert (settings.allocator_name, settings.budget, settings.candidate_limit) == ("learned", 20, 60)
    assert resolve([*alone, Layer("the test", {"target": 1})]).candidate_limit == 60


def test_it_shares_a_run_with_a_model(store, problem, agent, monkeypatch):
    monkeypatch.setenv("LAB_LOGIN", "k-0123456789abcdefgh")
    with ModelServer(script) as server:
        prices = {"input_price": 1, "output_price": 1}
        models = [{"name": MODEL, "api_base": server.url, "api_key_env": "LAB_LOGIN", **prices}]
        ran = run(
            store, problem, agent=agent("edit+blab"), models=models, max_candidates=8, generation_size=4
        )
    by_model = rows(store, "select model, count(score) as n from cases group by all order by all")
    assert [row["model"] for row in by_model if row["n"]] == ["coding-agent", MODEL]
    chosen = rows(store, "from choices where question = 'model' and generation = 2")
    costs = {row["chosen"]: row["reason"].partition(" at ")[2].partition(" each")[0] for row in chosen}
    assert costs and costs.items() <= {MODEL: "$0.00012", "coding-agent": "an unknown cost"}.items()
    assert ran["cost"] is None
    replies = rows(store, "select reply from llm_calls where model = 'coding-agent'")
    assert all(row["reply"].endswith("[key]") for row in replies)


@pytest.mark.parametrize(
    "model", [Ledger(tokens=100, cost=0.01), Ledger(tokens=100, unpriced=1), Ledger(tokens=1)]
)
def test_an_unknown_cost_reads_as_dear_to_the_bandit(model):
    results = [("model", Yield(0.5, 1, model)), ("agent", Yield(0.5, 1, SILENT))] * 20
    odds = Returns().after(results, 1000).odds({"model": 1, "agent": 1}, random.Random(0), cost_weight=1)
    assert odds.chance("agent") < 0.01 and "at an unknown cost each" in odds.reason("agent")


def test_a_crash_does_not_make_the_bandit_forget_what_an_agent_costs():
    billed = Ledger(tokens=1000, cost=0.25, agent_calls=1)
    for bills in ([billed, SILENT], [SILENT, billed]):
        tally = Returns().after([("agent", Yield(0, 1, bill)) for bill in bills], 1000)["agent"]
        assert (tally.dollars, tally.tokens) == (0.25, 1000)


def test_unreported_tokens_do_not_make_proposals_free_beside_a_solver():
    spent = SILENT.plus(candidates=1, proposal_seconds=300, work=1, evaluation_seconds=30)
    prices = measure_prices(spent.plus(tokens=500, solver_tokens=500), resolve([]))
    assert (prices.currency, prices.proposal) == ("seconds", 10)
