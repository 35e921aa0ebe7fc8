"""What keeps a long run's cost and memory flat. Cost is counted in cases read, and never timed."""

import gc
import sqlite3
import weakref
from collections import UserDict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from evoalloc_core.allocation import cases
from evoalloc_core.allocation.cases import ASKED, History
from evoalloc_core.allocation.racing.estimator import WINDOW
from evoalloc_core.base.errors import EvoAllocError
from evoalloc_core.base.shelf import Shelf
from evoalloc_core.records.tables import Case
from evoalloc_core.screening import screen
from evoalloc_core.settings.layers import Layer
from storage import chunks
from storage.store import Store
from tasks.run.resuming import resume
from tasks.run.state import stored_state
from tests.storage.sample import RUN
from tests.support.runs import play, run, search_of, write_problem
from tests.support.situations import case

DENIED = {"outcome": None, "path": ("PARTIAL_EVAL", "STOP"), "units": (0,)}


def ids(found):
    return [each.candidate_id for each in found]


def test_a_shelf_lets_go_of_older_values_and_gives_them_back():
    shelf, alive = Shelf(2), weakref.WeakValueDictionary()
    for n in range(10):
        shelf[f"c{n}"] = alive[n] = case(n, feedback="\ud800 é")
    gc.collect()
    assert sorted(alive) == [8, 9]
    shelf["c0"] = case(99)
    del shelf["c1"]
    assert list(shelf.values()) == [case(99), *(case(n, feedback="\ud800 é") for n in range(2, 10))]
    assert (shelf["c0"], shelf.get("c1"), len(shelf)) == (case(99), None, 9)


def test_threads_may_share_a_shelf():
    shelf = Shelf(3)

    def put_and_get(n):
        shelf[str(n)] = n
        return shelf[str(n)]

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(put_and_get, range(500))) == list(range(500))


def test_a_full_disk_is_explained_and_loses_no_value(monkeypatch):
    def small(*arguments, connect=sqlite3.connect, **options):
        database = connect(*arguments, **options)
        database.execute("PRAGMA max_page_count = 2")
        return database

    monkeypatch.setattr(sqlite3, "connect", small)
    shelf = Shelf(1)
    shelf["a"] = "a" * 100_000
    with pytest.raises(EvoAllocError, match=r"disk is full.*TMPDIR"):
        shelf["b"] = "b"
    assert dict(shelf) == {"a": "a" * 100_000, "b": "b"}


def test_a_view_sees_only_its_part_of_each_index():
    history, asked = History(), {"notes": {"steps": [{}, {ASKED: True}]}}
    history.extend([case(1, "invalid", violation=2.0), case(2, **DENIED, **asked)])
    history.extend([case(4, "invalid", violation=2.0), case(3, "invalid", violation=5.0)])
    history.put(4, [case(5, "invalid", violation=1.0, **asked)])
    history.put(4, [case(6, "beat_parent", reopens="c2", notes={"steps": [{ASKED: True}]})])
    early = history.through(2)
    assert ids(early.all()) == ids(history.through(9, 2).all()) == ["c1", "c2"]
    assert early.children("c0") == [history.get("c1"), history.get("c2")]  # a list, as plug-ins expect
    assert (ids(early.failed_children("c0")), ids(history.failed_children("c0"))) == (
        ["c1"],
        ["c1", "c4", "c3"],
    )
    assert ids([early.nearest_to_feasible(), history.nearest_to_feasible()]) == ["c1", "c4"]
    assert (ids(history.asked()), ids(history.asked(unseen=True))) == (["c2", "c6"], ["c6"])
    assert (ids(early.denied()), ids(history.denied()), history.get("c5")) == (["c2"], [], None)
    assert list(early.fates().values()) == [0, 1, 0, 1]
    assert list(history.fates().values()) == [1, 0, 0, 3]


def test_a_search_is_the_same_with_its_past_on_disk_and_across_a_resume(tmp_path, monkeypatch):
    problem, stores = write_problem(tmp_path / "line"), [Store(tmp_path / name) for name in "ab"]
    for store in stores:
        run(store, problem, allocator="learned", max_candidates=8)
        with resume(store, "r", [Layer("the test", {"max_candidates": 24})]) as session:
            session.run(play)
        monkeypatch.setattr(cases, "CASES_IN_MEMORY", 1)
        monkeypatch.setattr(screen, "PROGRAMS_IN_MEMORY", 1)
    assert search_of(stores[0], "r") == search_of(stores[1], "r")


class Watched(UserDict):
    def __init__(self):
        super().__init__()
        self.read = set()

    def __getitem__(self, key):
        self.read.add(key)
        return super().__getitem__(key)


def test_a_generation_reads_only_recent_cases(tmp_path, monkeypatch):
    store, kept = Store(tmp_path / "store"), Watched()
    best = run(store, write_problem(tmp_path / "line"), allocator="learned", max_candidates=8)["best_id"]
    poor = {"score": -99.0, "units": tuple(range(12)), "unit_scores": (-99.0,) * 12}
    children = [case(n, generation=1, parent_id=best, **poor) for n in range(3000)]
    state = stored_state(store, "r")
    latest = replace(state.checkpoints[-1], cases=state.checkpoints[-1].cases + len(children))
    with store.open("r") as writer:
        writer.commit(children, RUN, state.model_copy(update={"checkpoints": (latest,)}).model_dump_json())
    monkeypatch.setattr(cases, "Shelf", lambda _: kept)
    read = []

    def play_and_watch(run_id, number):
        play(run_id, number)
        read[:] = [int(name[1:]) for name in kept.read if name.startswith("c")]

    with resume(store, "r", [Layer("the test", {"max_candidates": 24})]) as session:
        session.run(play_and_watch)
    assert min(read) >= len(children) - WINDOW


def test_a_table_is_read_from_either_end_across_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 1)
    rows = [case(n) for n in range(12)]
    with Store(tmp_path).create("r") as writer:
        for start in range(0, 12, 2):
            writer.commit(rows[start : start + 2], RUN, "")
        assert list(writer.oldest(Case)) == list(writer.newest(Case))[::-1] == rows
        assert writer.cases().find(["c11", "c0"]) == [rows[0], rows[11]]
        chunks.chunk_path(tmp_path / "tables" / "episodes" / "r", 0).unlink()  # the latest need no old chunk
        assert writer.cases().recent(3) == rows[-3:]
        assert next(writer.newest(Case)) == rows[-1]
