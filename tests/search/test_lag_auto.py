"""`lag: auto`. Evaluations run in this process, and wait for what a test says, never for a time."""

import random
import threading
from contextlib import suppress
from dataclasses import replace

import pytest

from evoalloc import Allocator, Proposal, Verdict, register_allocator, register_mutator
from evoalloc_core.base.errors import BadInput, EvoAllocError
from evoalloc_core.budget.ledger import Ledger
from evoalloc_core.budget.meter import LimitReached
from evoalloc_core.budget.reservation import Reservation
from evoalloc_core.evaluation.local import LocalEvaluation, LocalRunner
from evoalloc_core.evaluation.results import interpret
from evoalloc_core.problems.problem import Contract
from evoalloc_core.search import arrivals
from evoalloc_core.search.demand import Demand
from evoalloc_core.search.generation import verdicts_in
from evoalloc_core.search.sizing import Sizing
from evoalloc_core.settings.layers import Layer, resolve
from tasks.run.resuming import resume
from tests.support.runs import SEED, open_run, play, rows, run, write_problem
from tests.support.waiting import until

AUTO = {"lag": "auto", "allocator": "full", "mutator": "climber", "evaluation.noisy": False}
AUTO["provider.concurrency"] = 4


class World:
    """A program's score is its number, and each proposal has a higher one than all before it."""

    def __init__(self):
        self.proposed, self.evaluated, self.noise = [], [], 0
        self.before_proposal = self.before_result = lambda name: None
        self._lock = threading.Lock()

    def propose(self, assignment, ask):
        self.before_proposal(assignment.candidate_id)
        with self._lock:
            self.proposed.append(assignment.candidate_id)
            body = f"return {len(self.proposed)}  # {assignment.candidate_id}"
        return Proposal(code=SEED.replace("return 0.5 * x + 1.0", body), operator="climb")

    def step(self, code, calls, deliver):
        number, _, name = code.split("return ")[1].splitlines()[0].partition("  # ")
        for call in calls:
            self.before_result(name)
            self.evaluated.append(name)
            deliver(call, interpret((int(number) if name else 0) + self.noise * random.random(), 0.0, None))


@pytest.fixture
def world(monkeypatch):
    register_mutator("climber", world := World())
    monkeypatch.setattr(LocalRunner, "describe", lambda _: Contract("single"))
    monkeypatch.setattr(LocalEvaluation, "step", lambda own, *rest: world.step(own._code, *rest))
    monkeypatch.setattr(arrivals, "AT_MOST", 0.05)
    return world


@pytest.fixture
def problem(tmp_path):
    return write_problem(tmp_path / "p")


def hold(name, condition):
    return lambda own: own == name and until(condition, pause=0.01)


def assert_whole(store, world, candidates):
    """Each was proposed, evaluated and recorded once, and no journal is left."""
    assert len(world.proposed) == len(set(world.proposed)) == candidates
    assert sorted(filter(None, world.evaluated)) == sorted(world.proposed)
    for table in ("candidates", "episodes", "evaluations"):
        found = rows(store, f"select candidate_id from {table} where generation > 0")
        assert sorted(row["candidate_id"] for row in found) == sorted(world.proposed)
    progress = rows(store, "from progress order by generation")
    assert [row["generation"] for row in progress] == list(range(len(progress)))
    scores = [row["best_score"] for row in progress]
    assert scores == sorted(scores) and scores[-1] == candidates
    (row,) = rows(store, "from runs")
    assert (row["status"], row["candidates"], row["work"]) == ("completed", candidates, candidates)
    assert not list(store.run_folder("r").glob("journals/*"))


@pytest.mark.parametrize(
    ("given", "lag"),
    [
        ({}, 0),
        ({"max_time": "1h"}, "auto"),
        ({"max_time": 9, "lag": 0}, 0),
        ({"lag": " Auto"}, "auto"),
        ({"lag": "2"}, 2),
        ({"max_time": 9, "preset": "paper"}, 0),
    ],
)
def test_it_is_the_default_with_a_limit_on_time(given, lag):
    assert resolve([], [Layer("flags", given)]).lag == lag


@pytest.mark.parametrize("lag", ["fast", -1, 17, 1.5, True, "nan", None])
def test_any_other_lag_is_refused_with_both_forms(lag):
    with pytest.raises(
        BadInput, match=r"^flags: `lag`: expected auto, or a whole number from 0 to 16[^\n]*$"
    ):
        resolve([], [Layer("flags", {"lag": lag})])


def test_a_straggler_holds_back_neither_commits_nor_parents(store, problem, world):
    with open_run(store, problem, max_candidates=24, **AUTO) as session:
        world.before_result = hold("g1-0", lambda: session.state.checkpoints[-1].ledger.candidates == 23)
        session.run(play)
    assert_whole(store, world, 24)
    order = [case.candidate_id for case in session.search.history.all()]
    assert order[-1] == "g1-0" and "g1-1" in order
    parents = {row["parent_id"] for row in rows(store, "from candidates where generation > 1")}
    assert parents - {"g0-0"} and "g1-0" not in parents


def test_a_slow_proposal_holds_back_no_other_generation(store, problem, world):
    with open_run(store, problem, max_candidates=24, **AUTO) as session:
        world.before_proposal = hold("g1-0", lambda: session.search.latest.ledger.candidates >= 16)
        session.run(play)
    assert_whole(store, world, 24)


@pytest.mark.parametrize(("before", "after"), [("auto", "auto"), ("auto", 0), ("auto", 2), (2, "auto")])
def test_a_run_that_stops_around_a_straggler_resumes_under_any_lag(store, problem, world, before, after):
    def fail(name):
        if name == "g1-0":
            until(lambda: len(world.evaluated) > 12, pause=0.01)
            raise EvoAllocError("stopped")

    world.before_result = fail
    with pytest.raises(EvoAllocError, match="stopped"):
        run(store, problem, max_candidates=24, **AUTO | {"lag": before})
    world.before_result = lambda name: None
    with resume(store, "r", [Layer("flags", {"lag": after, "max_candidates": 36})]) as session:
        session.run(play)
    assert_whole(store, world, 36)


class Thrifty(Allocator):
    def decide(self, brief, evidence, strategy):
        short = self.situation.budget.candidates == 8 and brief.slot == 1
        return (Verdict.deny if short else Verdict.grant)(evidence, "By the limit.")


def test_a_raised_limit_buys_nothing_more_for_what_is_screened_or_committed(store, problem, world):
    def refuse(name):
        if name == "g1-7":
            raise LimitReached("max_cost")

    def fail(name):
        if name == "g1-0":
            until(lambda: session.search.latest.unfinished.get(1) == 6, pause=0.01)
            raise EvoAllocError("stopped")

    register_allocator("thrifty", Thrifty)
    world.before_proposal, world.before_result = refuse, fail
    settings = AUTO | {"allocator": "thrifty", "max_candidates": 8}
    with pytest.raises(EvoAllocError), open_run(store, problem, **settings) as session:
        session.run(play)
    world.before_proposal = world.before_result = lambda name: None
    with resume(store, "r", [Layer("flags", {"max_candidates": 9})]) as session:
        session.run(play)
    for table, paid in (("candidates", world.proposed), ("evaluations", world.evaluated)):
        found = rows(store, f"select candidate_id from {table} where generation > 0")
        assert sorted(row["candidate_id"] for row in found) == sorted(filter(None, paid))


def test_idle_workers_get_no_proposal_that_would_come_after_the_limit_on_time(store, problem, world):
    def with_slow_replies(run_id, number):
        play(run_id, number)
        latest = session.search.latest
        session.search.checkpoints = (replace(latest, ledger=latest.ledger.plus(proposal_seconds=3600)),)

    with open_run(store, problem, max_time="1h", max_candidates=8, **AUTO) as session:
        session.run(with_slow_replies)
    assert (rows(store, "from runs")[0]["stop_reason"], world.proposed) == ("max_time", [])


def test_no_more_are_asked_for_than_a_limit_on_tokens_pays_for(store, problem, world):
    def room(asked):
        planned = Sizing(search, search.latest, [Reservation(asked, asked, ordered=False)]).proposals(64)
        return planned if isinstance(planned, str) else planned.proposals

    with open_run(store, problem, max_tokens=12_000, **AUTO) as session:
        search = session.search
        play_seeds(session)
        search.demand.expect(1, 5, resumed=False)
        assert room(5) == 3  # a generation's worth, until a reply shows the price
        search.demand.proposed(1, 0)
        search.meter.spent = Ledger(tokens=1000)
        assert room(5) == 7
        search.demand.expect(2, 7, resumed=False)
        assert room(12) == "max_tokens"


@pytest.mark.parametrize(("given", "size"), [({"max_tokens": 12_000}, 8), ({"max_time": 600}, 64)])
def test_many_workers_do_not_enlarge_a_first_generation_of_unknown_price(store, problem, world, given, size):
    with open_run(store, problem, **AUTO | given) as session:
        play_seeds(session)
        assert Sizing(session.search, session.search.latest).proposals(64).proposals == size


def test_a_reply_that_comes_while_a_generation_is_sized_does_not_leave_it_empty(store, problem, world):
    def reply_meanwhile():
        search.meter.spent = Ledger(tokens=5000)
        search.demand.proposed(1, 0)

    with open_run(store, problem, max_tokens=12_000, **AUTO) as session:
        search = session.search
        play_seeds(session)
        search.demand.expect(1, 5, resumed=False)
        search.meter.reached = reply_meanwhile
        planned = Sizing(search, search.latest, [Reservation(5, 5, ordered=False)]).proposals(64)
    assert planned.proposals == 3


def test_the_time_that_proposals_take_to_reach_a_worker_counts_against_the_limit(
    store, problem, world, monkeypatch
):
    monkeypatch.setattr(Demand, "lead_seconds", 3600)
    assert (run(store, problem, max_time="1h", **AUTO)["stop_reason"], world.proposed) == ("max_time", [])


def play_seeds(session):
    def only_seeds(run_id, number):
        play(run_id, number)
        raise EvoAllocError("stopped")

    with pytest.raises(EvoAllocError, match="stopped"):
        session.run(only_seeds)


@pytest.mark.parametrize("stops", [False, True])
def test_a_race_goes_on_against_a_new_best_and_a_resume_keeps_its_earlier_steps(
    store, problem, world, monkeypatch, stops
):
    def overtake(name):
        if name == "g1-1":
            until(lambda: world.evaluated.count("g1-0") == 4, pause=0.01)
        if name == "g1-0" and world.evaluated.count(name) == 4:
            until(lambda: session.search.latest.best_id == "g1-1", pause=0.01)
            if stops:
                raise EvoAllocError("stopped")

    monkeypatch.setattr(LocalRunner, "describe", lambda _: Contract("instances", tuple(range(40))))
    world.before_proposal, world.before_result = hold("g1-1", lambda: world.proposed), overtake
    settings = AUTO | {"allocator": "learned", "allocator.exploration_rate": 0, "evaluation.spread": False}
    with suppress(EvoAllocError), open_run(store, problem, max_candidates=2, **settings) as session:
        session.run(play)
    if stops:
        world.before_result = lambda name: None
        with resume(store, "r") as session:
            session.run(play)
    (case,) = rows(store, "from episodes where candidate_id = 'g1-0'")
    assert (case["score"], case["best_score"]) == (None, 2)  # it would have beaten the seed
    assert 4 < len(case["units"]) == world.evaluated.count("g1-0") < 20


@pytest.mark.parametrize(
    ("given", "dollars", "unlimited"),
    [
        ({}, 0, True),
        ({}, 1, False),
        ({"max_cost": 50}, 1, True),
        ({"max_cost": 5}, 1, False),
        ({"max_candidates": 11}, 0, False),
        ({"lag": 0}, 0, False),
        ({"allocator.risk": 0.1}, 0, False),
    ],
)
def test_small_gains_are_passed_over_only_if_time_is_all_that_counts(
    store, problem, world, given, dollars, unlimited
):
    with open_run(store, problem, **AUTO | {"max_time": 600} | given) as session:
        known = replace(session.search.latest, ledger=Ledger(candidates=10, work=3, seconds=60, cost=dollars))
        assert session.search.driver.situation(1, known, None).risk_is_unlimited is unlimited


def test_a_lost_journal_does_not_hide_those_of_later_generations(store, problem, world):
    def fail(name):
        if name:
            until(lambda: verdicts_in(session.journal(2)), pause=0.01)
            raise EvoAllocError("stopped")

    world.before_result, settings = fail, AUTO | {"generation_size": 1, "max_candidates": 4}
    with pytest.raises(EvoAllocError), open_run(store, problem, **settings) as session:
        session.search.demand.wanted = lambda *_: 2
        session.run(play)
    next(store.run_folder("r").glob("journals/*-g1.jsonl")).unlink()
    world.before_result = lambda name: None
    with resume(store, "r") as session:
        session.run(play)
    assert [world.proposed.count(name) for name in ("g2-0", "g2-1")] == [1, 1]
    assert {"g2-0", "g2-1"} <= {row["candidate_id"] for row in rows(store, "from cases")}


def test_a_lost_journal_ends_its_generation_with_what_it_had_committed(store, problem, world):
    def fail(name):
        if name == "g1-0":
            until(lambda: session.search.latest.unfinished.get(1) == 7, pause=0.01)
            raise EvoAllocError("stopped")

    world.before_result = fail
    with pytest.raises(EvoAllocError), open_run(store, problem, max_candidates=16, **AUTO) as session:
        session.run(play)
    next(store.run_folder("r").glob("journals/*-g1.jsonl")).unlink()
    with resume(store, "r") as session:
        session.run(play)
    assert rows(store, "select count(distinct candidate_id) as n, count(*) as m from cases") == [
        {"n": 16, "m": 16}
    ]
    assert any("generation 1 is missing" in row["text"] for row in rows(store, "from notices"))


@pytest.mark.parametrize("limit", ["budget", "full_evals"])
def test_confirming_noisy_scores_stays_within_the_limit(store, problem, world, limit):
    world.noise = 0.1
    with open_run(store, problem, **AUTO | {"evaluation.noisy": True, limit: 40}) as session:
        world.before_result = hold("g1-0", lambda: session.search.latest.unfinished.get(1))
        session.run(play)
    (row,) = rows(store, "from runs")
    assert (
        30
        < row["work"]
        == row["full_evals"]
        == len(list(filter(None, world.evaluated))) + confirmed_seed(store)
        <= 40
    )


def confirmed_seed(store):
    return len(rows(store, "from evaluations where candidate_id = 'g0-0' and cause = 'confirm'"))


@pytest.mark.parametrize(
    ("given", "greedy"),
    [({}, True), ({"search.islands": 4}, False), ({"search.greedy": False}, False), ({"lag": 1}, False)],
)
def test_parents_are_greedy_unless_the_user_shapes_the_archive(given, greedy):
    assert resolve([Layer("flags", {"model": "m", "max_time": 9} | given)]).search.greedy is greedy


@pytest.mark.parametrize(("direction", "least", "most"), [("maximize", 1, 1), ("minimize", 0, 0.7)])
def test_greedy_parents_are_the_best_while_gains_come(store, problem, world, direction, least, most):
    settings = AUTO | {"lag": 0, "search.greedy": True, "generation_size": 2, "direction": direction}
    run(store, problem, max_candidates=8 if least else 40, **settings)
    (found,) = rows(store, "select avg((parent_score = best_score)::int) as share from cases")
    assert least <= found["share"] <= most


def test_patience_counts_small_generations_as_their_share(store, problem, world, monkeypatch):
    monkeypatch.setattr(Demand, "wanted", lambda *_: 0)  # so that each has one candidate, and runs alone
    row = run(store, problem, patience=2, generation_size=4, direction="minimize", **AUTO)
    assert (row["stop_reason"], row["generations"], row["candidates"]) == ("patience", 8, 8)
