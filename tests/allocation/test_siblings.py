"""A generation's candidates race each other, and see the same whatever the workers do."""

import threading
from collections import Counter

import pytest

from evoalloc import Allocator, AskTell, Verdict, register_allocator
from evoalloc_core.allocation.driver import drive
from evoalloc_core.allocation.episode import start
from evoalloc_core.allocation.siblings import Siblings
from evoalloc_core.analysis.replay.playback import replay, replay_settings
from evoalloc_core.analysis.replay.trace import Entry, Trace
from evoalloc_core.base.errors import TransientError
from evoalloc_core.base.threads import gather, spawn
from evoalloc_core.evaluation import workers
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.evaluation.runner import UnitResult
from evoalloc_core.settings.layers import Layer
from tasks.run.resuming import resume
from tests.evaluation.test_open_evaluations import LOGS_ITS_LOADS
from tests.support.runs import INSTANCES, open_run, play, rows, run, search_of, write_problem
from tests.support.situations import brief, situation


class Heats(Allocator):
    """Two units a round. A candidate stops once an earlier sibling is ahead of it."""

    races_siblings = True

    def decide(self, brief, evidence, strategy):
        self.watch(brief, evidence)
        reason, seen = repr(evidence.rivals), len(evidence.units)
        if evidence.failed or any(sum(rival) > sum(evidence.scores) for rival in evidence.rivals):
            return Verdict.deny(evidence, reason)
        return Verdict("PARTIAL_EVAL", reason, (seen, seen + 1))

    @staticmethod
    def watch(brief, evidence):
        pass


@pytest.fixture(autouse=True)
def _registered():
    register_allocator("heats", Heats)


def raced(kind, scores, shown=None):
    """Each candidate's reasons. The last starts first, on a thread of its own. A score of None fails."""
    shown = shown or situation(plan=Plan(6))
    episodes = [start(kind(shown), shown, brief(candidate_id=f"c{n}", slot=n)) for n in range(len(scores))]
    siblings, halted = Siblings(episodes), threading.Event()

    def finish(episode, own):
        def measure(units):
            if isinstance(own, Exception):
                raise own
            return [UnitResult("error" if own[unit] is None else "ok", own[unit]) for unit in units]

        with siblings.enter(episode, 8):
            return [verdict.reason for verdict in drive(episode, measure, siblings).sides[0].verdicts]

    pairs = list(zip(episodes, scores, strict=True))
    return [spawn(lambda pair=pair: finish(*pair), halted) for pair in pairs[::-1]][::-1], halted


def test_rivals_are_the_earlier_siblings_that_got_as_far():
    first, behind, fails, last = gather(raced(Heats, [[2] * 6, [1] * 6, [3, 3, 3, None, 3, 3], [4] * 6])[0])
    assert first == ["()"] * 3
    assert behind == ["()", "((2, 2),)"]
    assert fails == ["()", "((2, 2), (1, 1))", "()"]
    assert last == ["()", "((2, 2), (1, 1), (3, 3))", "((2, 2, 2, 2),)"]


@pytest.mark.parametrize(("first", "seen"), [(Verdict.grant, "((0, 1),)"), (Verdict.deny, "()")])
def test_a_granted_evaluation_is_shown_and_an_explored_one_is_not(first, seen):
    class Explores(Heats):
        explores, exploration_rate = True, 1.0

        def decide(self, brief, evidence, strategy):
            return super().decide(brief, evidence, strategy) if brief.slot else first(evidence, "")

    assert gather(raced(Explores, [range(6), [9] * 6])[0])[1][1] == seen


def test_there_are_no_rivals_without_the_flag_for_stages_or_in_ask_tell(monkeypatch):
    alone = type("Alone", (Heats,), {"races_siblings": False})
    staged = situation(plan=Plan(6, stage_work=(1,) * 6))
    for futures, _ in raced(alone, [[2] * 6, [1] * 6]), raced(Heats, [[2] * 6, [1] * 6], staged):
        assert gather(futures)[1] == ["()"] * 3
    allocator = AskTell(6, allocator="heats")
    first, second = allocator.offer("a"), allocator.offer("b")
    allocator.tell(first, [2, 2])
    assert allocator.tell(second, [1, 1]).instances == (2, 3)


def test_a_siblings_transient_error_reaches_those_that_wait_and_halts_nothing():
    futures, halted = raced(Heats, [TransientError("The worker was lost."), [1] * 6, [2] * 6])
    assert [type(future.exception(20)) for future in futures] == [TransientError] * 3
    assert not halted.is_set()


def test_replay_shows_the_same_rivals():
    scores = {"seed": 0, "a": 2, "b": 1, "c": 3}
    entries = [
        Entry(
            id=name,
            parent_id="seed" if n else None,
            score=n,
            failed=False,
            unit_scores=dict.fromkeys(range(6), n),
        )
        for name, n in scores.items()
    ]
    settings = replay_settings([Layer("the test", {"allocator": "heats", "generation_size": 8})])
    replayed = replay(Trace("t", Plan(6), entries), settings)
    assert [len(each.units) for each in replayed.fates] == [6, 6, 2, 6]


def test_a_run_is_the_same_on_any_workers_and_after_a_resume_and_loads_once(store, tmp_path, monkeypatch):
    monkeypatch.setattr("evoalloc_core.search.assembly.MEMORY_PERCENT", 101)
    monkeypatch.setattr(workers, "PATIENCE", 600)  # a candidate that kept its worker would hang the run
    monkeypatch.setattr(workers, "MOST_PAUSED", 3)
    log = tmp_path / "log" / "loads"
    problem = write_problem(tmp_path / "p", evaluator=LOGS_ITS_LOADS.format(log=str(log)) + INSTANCES)
    settings = {"allocator": "heats", "max_candidates": 16, "sandbox": {"write": [str(log.parent)]}}
    settings["evaluation"] = {"spread": False}
    run(store, problem, "one", workers=1, **settings)
    log.write_text("")
    run(store, problem, "three", workers=3, **settings)
    assert sorted(Counter(log.read_text().splitlines()).values())[-3:] == [1, 2, 4]  # the best, and the seed

    def interrupt(brief, evidence):
        if brief.candidate_id == "g2-0" and evidence.units:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Heats, "watch", staticmethod(interrupt))
        with pytest.raises(KeyboardInterrupt), open_run(store, problem, "cut", **settings) as session:
            session.run(play)
    with resume(store, "cut") as session:
        session.run(play)
    assert search_of(store, "one") == search_of(store, "three") == search_of(store, "cut")
    assert rows(store, "from decisions where action = 'STOP' and reason like '((%'", "one")
