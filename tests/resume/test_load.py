"""Several processes write one store while this one queries it."""

import subprocess
import sys
import time
from contextlib import suppress
from functools import partial

import duckdb
import pyarrow.compute as pc
import pyarrow.parquet as pq

from storage.query import select
from tests.resume.killable import ROOT

COMMITS = 80
WRITER = f"""
import pathlib, sys
from storage import chunks
from storage.store import Store
from tests.storage.sample import RUN, candidate

chunks.CHUNK_BYTES = 2**20
with Store(pathlib.Path(sys.argv[1])).create(sys.argv[2]) as writer:
    for n in range({COMMITS} + 1):
        writer.commit([candidate(f"c{{n}}", n, code=str(n % 10) * 20_000)], RUN, "")
        if n == 0:
            input()
"""
TALLY = "select count(code), count(distinct generation), max(generation) + 1 from {} group by run_id"


def test_no_reader_sees_half_a_file_a_gap_or_a_row_twice(store):
    folder, plain = store.tables / "candidates", duckdb.connect()

    def by_pyarrow():
        table = pq.read_table(folder)
        runs = (table.filter(pc.field("run_id") == name)["generation"].to_pylist() for name in "abc")
        return [(len(numbers), len(set(numbers)), max(numbers) + 1) for numbers in runs]

    def by_duckdb():
        """It opens a file twice, and fails if a chunk is replaced in between. The manual says to retry."""
        ask = partial(plain.execute, TALLY.format(f"'{folder}/*/*.parquet'"))
        for _ in range(2):
            with suppress(duckdb.Error):
                return ask().fetchall()
        return ask().fetchall()

    readers = [lambda: select(store, TALLY.format("candidates")).rows, *[by_duckdb] * 5, by_pyarrow]
    writers = [
        subprocess.Popen([sys.executable, "-c", WRITER, store.root, name], cwd=ROOT, stdin=subprocess.PIPE)
        for name in "abc"
    ]
    while len(store.run_ids()) < 3 and all(writer.poll() is None for writer in writers):
        time.sleep(0.01)
    for writer in writers:
        with writer.stdin as go:
            go.write(b"\n")
    while any(writer.poll() is None for writer in writers):
        for read in readers:
            assert [len(set(tally)) for tally in read()] == [1, 1, 1]

    assert [writer.returncode for writer in writers] == [0, 0, 0]
    assert all(read() == [(COMMITS + 1,) * 3] * 3 for read in readers)
    assert len(list(folder.glob("a/*"))) == 3  # the header, and 1.6 MB of rows
