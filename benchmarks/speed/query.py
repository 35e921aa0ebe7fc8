"""The documented queries on a large store, against the same rows in one Parquet file for each table."""

import re
import shutil
import statistics
import time
from argparse import Namespace, _ArgumentGroup
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.speed.figures import ratio, say
from benchmarks.speed.long import long_run
from benchmarks.speed.tools import RUN_ID, Tools
from storage.codec import to_parquet
from storage.duck import literal, open_database
from storage.manifest import CHUNKS, MANIFEST
from storage.query import select
from storage.schema import TABLES
from storage.store import Store
from storage.views import VIEWS

MANUAL = Path(__file__).parents[2] / "docs" / "tables.md"


def add_options(group: _ArgumentGroup) -> None:
    group.add_argument("--query-candidates", type=int, default=1_000_000, help="in the whole store")
    group.add_argument("--query-run", type=int, default=10_000, help="in the real run that is multiplied")
    group.add_argument("--query-repeats", type=int, default=3)


def measure(tools: Tools, options: Namespace) -> None:
    folder, _ = long_run(tools, options.query_run)
    source = Store(folder / "store")
    ((size,),) = select(source, "SELECT count(*) FROM candidates WHERE generation > 0").rows
    copies = -(-options.query_candidates // size)
    store = multiply(source, copies, folder / "large")
    chunks = list(store.tables.glob(f"*/*/{CHUNKS}"))
    megabytes = sum(chunk.stat().st_size for chunk in chunks) / 1e6
    say(f"{copies} copies of a real run of {size} candidates: {len(chunks)} chunks, {megabytes:.0f} MB")
    compare(store, merge(store, folder / "merged"), options.query_repeats)


def multiply(source: Store, copies: int, root: Path) -> Store:
    """A store with the run under many ids, chunk for chunk and in the writer's encoding."""
    root.mkdir()
    shutil.copy(source.root / "format.json", root)
    store, run_ids = Store(root), [f"copy-{number:05}" for number in range(copies)]
    for run_id in run_ids:
        store.run_folder(run_id).mkdir(parents=True)
        shutil.copy(source.run_folder(RUN_ID) / MANIFEST, store.run_folder(run_id))
    for chunk in source.tables.glob(f"*/{RUN_ID}/*.parquet"):
        rows = pq.ParquetFile(chunk).read()
        for run_id in run_ids:
            folder = store.tables / chunk.parts[-3] / run_id
            folder.mkdir(parents=True, exist_ok=True)
            renamed = rows.set_column(0, "run_id", pa.repeat(run_id, len(rows)))
            (folder / chunk.name).write_bytes(to_parquet(renamed))
    return store


def merge(store: Store, folder: Path) -> Path:
    """One file for each table, as DuckDB writes it by default."""
    folder.mkdir()
    with open_database() as database:
        for table in TABLES:
            chunks, merged = store.tables / table / "*" / "*.parquet", folder / f"{table}.parquet"
            database.execute(f"COPY (FROM read_parquet({literal(str(chunks))})) TO {literal(str(merged))}")
    return folder


def compare(store: Store, merged: Path, repeats: int) -> None:
    """Both sides connect, define only the views that the query needs, and fetch every row."""
    ours_total = plain_total = 0.0
    for sql in re.findall(r"```sql\n(.*?)```", MANUAL.read_text(), re.S):
        rows, ours, ours_cpu = _timed(lambda sql=sql: len(select(store, sql).rows), repeats)
        plain_rows, plain, plain_cpu = _timed(partial(_plain, merged, sql), repeats)
        assert rows == plain_rows, sql
        name = re.findall(r"FROM (\w+)", sql)[0]
        figures = f"{rows} rows, {ours:.3f} s against {plain:.3f} s, CPU ratio {ours_cpu / plain_cpu:.2f}"
        ratio(f"{name}: {figures}, time ratio", ours, plain, at_most=2)
        ours_total, plain_total = ours_total + ours, plain_total + plain
    ratio("all together", ours_total, plain_total, at_most=2)


def _plain(merged: Path, sql: str) -> int:
    (name,) = re.findall(r"FROM (\w+)", sql)
    with open_database() as database:
        for table in VIEWS[name].tables if name in VIEWS else [name]:
            database.execute(f"CREATE VIEW {table} AS FROM {literal(str(merged / f'{table}.parquet'))}")
        if name in VIEWS:
            database.execute(f"CREATE VIEW {name} AS {VIEWS[name].sql}")
        return len(database.sql(sql).fetchall())


def _timed(query: Callable[[], int], repeats: int) -> tuple[int, float, float]:
    """The number of rows, and the median seconds of wall clock and of CPU."""
    walls, cpus = [], []
    for _ in range(repeats):
        began, cpu = time.perf_counter(), time.process_time()
        rows = query()
        walls.append(time.perf_counter() - began)
        cpus.append(time.process_time() - cpu)
    return rows, statistics.median(walls), statistics.median(cpus)
