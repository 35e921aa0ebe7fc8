"""One contract for both implementations of `CaseSource`."""

import random

import pytest

from evoalloc_core.allocation.cases import History
from storage import chunks
from tests.storage.sample import RUN, case

CASES = [
    case("seed", 0, cause="seed", outcome="invalid", keywords=("a",)),
    case("c1", 1, 0, outcome="no_gain", keywords=("a", "b"), metrics={"m": 1.5}),
    case("c2", 1, 1, keywords=("a",)),
    case("c3", 2, 0, outcome="new_best", keywords=("a", "a")),
    case("c4", 2, 1, outcome="invalid"),
    case("c5", 3, 0, outcome="no_gain", keywords=("c", "a")),
]


def ids(cases):
    return [found.candidate_id for found in cases]


def in_memory(cases):
    history = History()
    history.extend(cases)
    return history


@pytest.fixture(params=["memory", "committed", "pending", "both"])
def source(request, store):
    if request.param == "memory":
        yield in_memory(CASES)
        return
    split = {"committed": len(CASES), "pending": 0, "both": 3}[request.param]
    with store.create("r") as writer:
        writer.commit(CASES[:split], RUN, "")
        source = writer.cases(CASES[split:])
        writer.commit([*CASES[split:], case("later", 4, outcome="no_gain")], RUN, "")
        writer.show_uncommitted([case("left", 5, outcome="no_gain")], RUN)
        yield source


def test_contract(source):
    assert source.recent(99) == CASES[1:]
    assert ids(source.recent(2)) == ["c4", "c5"]
    assert ids(source.recent(4, known=True)) == ["c1", "c3", "c4", "c5"]
    assert ids(source.find(["c5", "seed", "c2", "c2", "unknown"])) == ["c2", "c5"]
    assert source.recent(0) == source.find([]) == []


def test_similar_cases_are_known_ones_by_likeness_and_then_recency():
    history = in_memory(CASES)
    assert ids(history.similar(["a", "a"], 9)) == ["c3", "c5", "c1"]
    assert ids(history.similar(["b", "a", "it's"], 1)) == ["c1"]
    assert history.similar([], 3) == []


def test_they_agree_across_chunks(store, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 40_000)
    rng = random.Random(0)

    def words():
        return tuple(rng.choices("abcdefghij", k=rng.randrange(6)))

    cases = [
        case(f"c{n}", n // 8, n % 8, keywords=words(), outcome=rng.choice([None, "no_gain", "new_best"]))
        for n in range(1000)
    ]
    history = in_memory(cases)
    with store.create("r") as writer:
        for start in range(0, 900, 100):
            writer.commit(cases[start : start + 100], RUN, "")
        stored = writer.cases(cases[900:])
        assert stored.recent(600, known=True) == history.recent(600, known=True)
