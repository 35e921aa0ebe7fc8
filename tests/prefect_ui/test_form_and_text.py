import os

import pytest
from markdown_it import MarkdownIt
from prefect import flow
from prefect.blocks.system import Secret

from evoalloc_core.base.errors import BadInput
from evoalloc_core.settings.layers import combine
from flows.form import Form
from flows.pages import code_block
from flows.server.connection import using


def test_blank_fields_are_unset_and_zero_is_not():
    fields = {"model": " ", "budget": None, "seed": 0, "max_time": "2m", "settings": "\nworkers=3\r\nlag=1"}
    settings = combine(Form(fields).layers())
    assert (settings.models, settings.budget, settings.seed) == ((), None, 0)
    assert (settings.max_time, settings.workers, settings.lag) == (120, 3, 1)


@pytest.mark.parametrize(
    ("fields", "said"), [({"budget": "lots"}, "The form: `budget`"), ({"settings": "x"}, "one key=value")]
)
def test_an_error_names_its_field(fields, said):
    with pytest.raises(BadInput, match=said):
        combine(Form(fields).layers())


@pytest.mark.parametrize("text", ["```\n# title", "a\n`````\n<b>b</b>", "\r```\r</script>", "~~~\n\x1b[2J"])
def test_nothing_closes_a_fence(text):
    (block,) = MarkdownIt().parse(code_block(text))
    assert block.type == "fence"
    assert block.content == text.replace("\r", "\\r").replace("\x1b", "\\x1b") + "\n"


def test_the_config_is_a_path_and_no_setting(tmp_path):
    filled = Form({"config": tmp_path / "config.yaml"})
    assert (filled.config(), filled.layers()) == (tmp_path / "config.yaml", [])
    assert Form({"config": ""}).config() is None


def test_a_flow_puts_the_key_of_a_secret_block_in_the_environment(prefect_url, monkeypatch):
    monkeypatch.setenv("EVOALLOC_API_KEY", "")
    filled = Form({"model": "openai/m", "secret": "form-key"})
    with using(prefect_url):
        Secret(value="made-up").save("form-key")
        (model,) = combine(flow(lambda: filled.layers(), name="form")()).models
    assert os.environ[model.api_key_env] == "made-up"
