import subprocess
import sys
import threading
from pathlib import Path

import pytest

from evoalloc_core.base.errors import BadInput
from storage.query import select
from storage.store import RunBusy, Store
from tests.storage.sample import ROWS, RUN, fill

HOLDER = """
import os, pathlib, sys
from storage.store import Store
writer = Store(pathlib.Path(sys.argv[1])).open("demo")
if os.fork() == 0:
    print("held", flush=True)
sys.stdin.read()
"""


def test_the_flag_beats_the_environment_which_beats_home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("EVOALLOC_STORE", "")
    assert Store.locate(None).root == tmp_path / ".evoalloc"
    monkeypatch.setenv("EVOALLOC_STORE", "env")
    assert Store.locate(None).root == tmp_path / "env"
    assert Store.locate(Path("flag")).root == tmp_path / "flag"
    assert Store.locate(Path("env")).is_default and not Store.locate(Path("flag")).is_default


def test_reading_a_missing_store_creates_nothing(store):
    assert store.run_ids() == select(store, "FROM runs").rows == []
    for attempt in (store.open, store.delete):
        with pytest.raises(BadInput, match="no run demo"):
            attempt("demo")
    assert not store.root.exists()


@pytest.mark.parametrize("run_id", ["", "..", "a/b", "a*", "-a", "a\n", "it's", "x" * 101])
def test_unsafe_ids_are_refused(store, run_id):
    with pytest.raises(BadInput, match="cannot be a run id"):
        store.create(run_id)


@pytest.mark.parametrize(
    ("path", "content", "message"),
    [
        ("format.json", '{"version": 99}', "Upgrade"),
        ("format.json", "[", "damaged"),
        ("runs/theirs/data", "", "not a store"),
        ("", "", "a file is where"),
    ],
)
def test_what_is_no_store_of_ours_is_refused(store, path, content, message):
    (store.root / path).parent.mkdir(parents=True, exist_ok=True)
    (store.root / path).write_text(content)
    with pytest.raises(BadInput, match=message):
        Store(store.root)


def test_an_unwritable_store_is_explained(store, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(Path, "mkdir", refuse)
    with pytest.raises(BadInput, match=r"Cannot write to the store .*Permission denied"):
        store.create("r")


def test_a_near_miss_is_suggested_and_a_taken_id_refused(filled):
    with pytest.raises(BadInput, match="Did you mean demo"):
        filled.open("dmeo")
    with pytest.raises(BadInput, match="evoalloc resume demo"):
        filled.create("demo")
    filled.open("demo").close()


def test_a_run_exists_from_its_first_commit(filled):
    with filled.create("r") as writer:
        writer.journal("g0").put("a", {})
        writer.show_uncommitted(ROWS, RUN)
    assert filled.run_ids() == ["demo"]
    assert select(filled, "SELECT DISTINCT run_id FROM candidates").rows == [("demo",)]
    with filled.create("r") as writer:
        assert (writer.state, writer.journal_names()) == (None, [])
        writer.commit([], RUN, "")
    assert select(filled, "FROM candidates WHERE run_id = 'r'").rows == []


def test_the_lock_dies_with_its_process_though_a_child_lives_on(store):
    fill(store, run=RUN)
    command = [sys.executable, "-c", HOLDER, store.root]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"held\n"
        assert select(store, "SELECT status FROM runs").rows == [("running",)]
        for attempt in (store.open, store.create, store.delete):
            with pytest.raises(RunBusy):
                attempt("demo")
        holder.kill()
        holder.wait()
        assert select(store, "SELECT status FROM runs").rows == [("interrupted",)]
        store.open("demo").close()


def test_probes_never_fail_a_writer(filled):
    done = threading.Event()

    def probe():
        while not done.is_set():
            filled.is_running("demo")

    prober = threading.Thread(target=probe)
    prober.start()
    try:
        for _ in range(15):
            filled.open("demo").close()
    finally:
        done.set()
        prober.join()
