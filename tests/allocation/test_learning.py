import pytest

from evoalloc_core.allocation.consolidation import learn
from evoalloc_core.allocation.memory import Memory
from evoalloc_core.records.tables import Experience, Notice, Strategy, Validation
from tests.support.situations import CONTINUE, DISCARD, FULL, STOP, Obedient, case, only, situation, warm

ADD = {"operation": "ADD", "applies_when": "a constant changes", "tendency": "no gain"}


def after(memory, cases, operations=(), **settings):
    allocator = Obedient(situation(memory, cases=cases, **settings))
    allocator.operations = operations
    return learn(allocator, memory, cases, allocator.situation.history)


def revised(*operations):
    """c1 to c5 have outcomes, and c6 has none."""
    memory, rows = after(warm(), [*map(case, range(1, 6)), case(6, None)], operations)
    return {e.experience_id: e for e in memory.experiences}, [n.text for n in only(Notice, rows)]


def update(experience_id="e1", **fields):
    return {"operation": "UPDATE", "experience_id": experience_id, **fields}


def contested(*paths, outcome="no_gain"):
    return [
        case(n, outcome, path=ours, shadow_path=theirs, challenger_id="s2")
        for n, (ours, theirs) in enumerate(paths, 1)
    ]


@pytest.mark.parametrize(
    ("outcomes", "new_bests", "limit", "warming"),
    [
        (0, 0, 15, True),
        (3, 3, 15, True),
        (14, 0, 15, True),
        (2, 1, 15, False),
        (15, 0, 15, False),
        (99, 0, None, True),
    ],
)
def test_warm_up_needs_a_new_best_and_another_outcome(outcomes, new_bests, limit, warming):
    assert Memory(outcomes=outcomes, new_bests=new_bests).warming_up(limit) == warming


def test_experiences_are_revised_after_every_five_full_outcomes():
    memory, revisions = warm(outcomes=0, new_bests=0), []
    for number in range(1, 13):
        memory, rows = after(memory, [case(number), case(number + 100, None)], [ADD])
        revisions += [number] * len(only(Experience, rows))
    assert revisions == [5, 10]


def test_an_experience_starts_tentative_and_lists_its_cases_in_order():
    assert revised(ADD | {"status": "active"})[0]["e1"].status == "tentative"
    kept, dropped = revised(
        ADD | {"support": ["c3"]}, update(status="active", support=["c1", "c3"], counter=["c2"])
    )
    assert (kept["e1"].status, kept["e1"].support, kept["e1"].counter) == ("active", ("c3", "c1"), ("c2",))
    assert not dropped


def test_a_deleted_experience_is_gone_and_its_id_is_not_reused():
    assert list(revised(ADD, {"operation": "DELETE", "experience_id": "e1"}, ADD)[0]) == ["e2"]


@pytest.mark.parametrize(
    ("operation", "why"),
    [
        (update(tendency="a new best", status="active"), "wording"),
        (update(applies_when="never"), "wording"),
        (update(support=["c1", "c6"]), "known outcome"),
        (update(counter=["c99"]), "known outcome"),
        (update(support=["c1"], counter=["c1"]), "both"),
        (update("e9"), "no experience"),
        (update(status="proven"), "status"),
        ({"operation": "ADD"}, "applies_when"),
        ("MERGE", "dictionary"),
    ],
)
def test_an_invalid_operation_is_dropped_whole_and_logged(operation, why):
    kept, (notice,) = revised(ADD, operation, ADD)
    assert kept == revised(ADD, ADD)[0]
    assert why in notice


def test_at_most_four_are_live_and_four_stale():
    retire = [update(f"e{n}", status="stale") for n in range(1, 6)]
    kept, dropped = revised(*[ADD] * 5, *retire[:4], *[ADD] * 4, retire[4], update(status="active"))
    assert [e.status for e in kept.values()] == ["stale"] * 4 + ["tentative"] * 4
    assert len(dropped) == 3


@pytest.mark.parametrize(
    ("memory", "drafted"),
    [
        (warm(outcomes=9), ["s2"]),
        (warm(outcomes=8), []),
        (warm(outcomes=9, new_bests=0), []),
        (warm(shadow=FULL, outcomes=9), []),
        (warm(outcomes=18, reflected_at=10), []),
        (warm(outcomes=19, reflected_at=10), ["s2"]),
    ],
)
def test_reflection_waits_for_ten_outcomes_warm_up_and_the_last_challenger(memory, drafted):
    later, rows = after(memory, [case(1)])
    assert [row.strategy_id for row in only(Strategy, rows)] == drafted
    assert later.strategy == memory.strategy


@pytest.mark.parametrize(
    ("cases", "adopted", "decided_by"),
    [
        (contested((STOP, FULL), (STOP, FULL), outcome="new_best"), True, "missed_bests"),
        (contested((FULL, DISCARD), (FULL, DISCARD), outcome="new_best"), False, "missed_bests"),
        (contested((FULL, STOP), (FULL, STOP)), True, "full_evals"),
        (contested((STOP, FULL), (STOP, FULL), *[(FULL, DISCARD)] * 3), False, "full_evals"),
        (contested((CONTINUE, FULL), (STOP, DISCARD)), True, "partial_evals"),
        (contested((FULL, DISCARD), (DISCARD, FULL)), False, "tie"),
    ],
)
def test_two_disagreements_decide_a_contest(cases, adopted, decided_by):
    memory, rows = after(warm(shadow=FULL), cases)
    (result,) = only(Validation, rows)
    assert (result.adopted, result.decided_by, result.candidate_ids) == (adopted, decided_by, ("c1", "c2"))
    assert (memory.strategy.strategy_id, memory.contest) == ("s2" if adopted else "s1", None)
    statuses = {row.strategy_id: row.status for row in only(Strategy, rows)}
    assert statuses == ({"s1": "retired", "s2": "active"} if adopted else {"s2": "refused"})


@pytest.mark.parametrize(("count", "limit", "lapsed"), [(39, 40, False), (40, 40, True), (90, None, False)])
@pytest.mark.parametrize(("paths", "outcome"), [((FULL, FULL), "no_gain"), ((STOP, DISCARD), None)])
def test_agreement_and_unknown_outcomes_only_let_a_challenger_lapse(paths, outcome, count, limit, lapsed):
    memory, rows = after(warm(shadow=FULL), contested(*[paths] * count, outcome=outcome), contest_limit=limit)
    assert [row.decided_by for row in only(Validation, rows)] == ["lapsed"] * lapsed
    assert memory.strategy.strategy_id == "s1"
