"""The archives in `stored`, which release 0.1.0 made. They are never made again, only added to for a release.

Each has a `store`; `rows.json`, what its tables held; and perhaps `ending.json`, what they held once that
release had taken the run to its end. The model was `tests.support.scripted`, behind templates of the run's
own, so that no reply depends on our wording. Each evaluator logs its calls to the file that `CALLS` names.
"""

import json
import shutil
from pathlib import Path

import evoalloc
from evoalloc_core.settings.layers import Layer
from tasks.run.resuming import resume
from tests.support.runs import play

STORED = Path(__file__).with_name("stored")
ADDRESS = "http://model.invalid/v1"
"""Stands where the scripted model's address was."""


def unpack(name, store, server=None):
    shutil.unpack_archive(STORED / f"{name}.zip", store.root.parent)
    for manifest in store.root.glob("runs/*/manifest.json") if server else ():
        manifest.write_text(manifest.read_text().replace(ADDRESS, server.url))


def recorded(store, name):
    return json.loads((store.root.parent / f"{name}.json").read_text())


def tables_like(store, expected):
    """Today's rows, in the tables and columns that `expected` has."""
    found = {}
    with evoalloc.connect(store.root) as database:
        for table, held in expected.items():
            columns = ", ".join(f'"{name}"' for name in held["columns"])
            rows = database.execute(f"select {columns} from {table} order by all").fetchall()
            plain = json.loads(json.dumps(rows, default=str), parse_float=lambda x: float(f"{float(x):.10g}"))
            found[table] = {"columns": held["columns"], "rows": plain}
    return found


def assert_holds(store, expected):
    for table, found in tables_like(store, expected).items():
        assert found == expected[table], f"the table {table} differs"


def go_on(store, run_id, monkeypatch, **changes):
    """Resume a run to its end, and give the evaluator's calls as `digest of the code/split/instance`."""
    log = store.root.parent / "log" / "calls"
    log.parent.mkdir(exist_ok=True)
    log.write_text("")
    monkeypatch.setenv("CALLS", str(log))
    changes |= {"sandbox.env": ["CALLS"], "sandbox.write": [str(log.parent)]}
    with resume(store, run_id, [Layer("the test", changes)]) as session:
        session.run(play)
    return log.read_text().split()
