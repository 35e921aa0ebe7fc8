import re
import runpy
from pathlib import Path

import pytest

from evoalloc_core.settings.layers import known_settings
from tests.support.runs import open_run, write_problem

DOCS = Path(__file__).parents[2] / "docs"
EXAMPLES = re.findall(r"```yaml\n(.*?)```", (DOCS / "models.md").read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("example", EXAMPLES, ids=["hosted", "local", "embeddings"])
def test_a_documented_configuration_opens_a_run(example, store, tmp_path, monkeypatch):
    for variable in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY"):
        monkeypatch.setenv(variable, "made-up")
    with open_run(store, write_problem(tmp_path / "p", settings=example)) as session:  # makes no request
        assert session.search.settings.allocator_name == "evoalloc"


def test_the_documented_settings_are_current():
    current = runpy.run_path(str(DOCS / "generate_settings.py"))["render"]()
    assert (DOCS / "settings.md").read_text(encoding="utf-8") == current, "run docs/generate_settings.py"
    assert all(field.description for _, field in known_settings())
