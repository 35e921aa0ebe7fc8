"""Settings, tables and views, and deployments."""

from pathlib import Path
from pkgutil import resolve_name

import pytest
import yaml
from pydantic_core import to_jsonable_python

import evoalloc
from evoalloc_core.settings.layers import known_settings
from tests.released.pins import choices, hold
from tests.released.stores import unpack


def test_settings():
    found = {}
    for name, field in known_settings():
        found[name] = {"type": choices(field.annotation)}
        if not field.is_required():
            found[name]["default"] = to_jsonable_python(field.get_default(call_default_factory=True))
    # Released as 3, which was every stage that could be used, and passed over a fourth without a word.
    assert found["evaluation.stages"].pop("default") is None
    found["evaluation.stages"]["default"] = 3
    hold("settings", found)


@pytest.mark.parametrize("stored", [None, "killed"])
def test_tables_and_views(store, stored):
    if stored:
        unpack(stored, store)
    found = {}
    with evoalloc.connect(store.root) as database:
        for (table,) in database.execute("show tables").fetchall():
            columns = database.execute(f'describe "{table}"').fetchall()
            found[table] = {"columns": [name for name, *_ in columns]}
            found |= {f"{table}.{name}": {"type": kind} for name, kind, *_ in columns}
    hold("tables", found)


def test_deployments():
    found = {}
    project = yaml.safe_load((Path(__file__).parents[2] / "prefect.yaml").read_text())
    for deployment in project["deployments"]:
        flow = resolve_name(deployment["entrypoint"])
        name, form = f"{flow.name}/{deployment['name']}", flow.parameters
        found[name] = {"entrypoint": deployment["entrypoint"], "pool": deployment["work_pool"]["name"]}
        for field, schema in form.properties.items():
            facts = {fact: schema[fact] for fact in ("position", "type", "default") if fact in schema}
            found[f"{name} {field}"] = facts | ({"required": True} if field in form.required else {})
    hold("deployments", found)
