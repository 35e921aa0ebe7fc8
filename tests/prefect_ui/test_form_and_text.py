import logging
import os
import re
import threading

import pytest
from markdown_it import MarkdownIt
from prefect import flow
from prefect.blocks.system import Secret

from evoalloc.terminal.run_facts import summarise
from evoalloc_core.base.errors import BadInput
from evoalloc_core.base.threads import spawn
from evoalloc_core.settings.layers import combine
from flows import deployed
from flows.compare import compare
from flows.evolve import evolve
from flows.form import Form
from flows.generation import generation
from flows.pages import Pages, code_block, in_plain_words
from flows.server.connection import using
from tests.support.runs import open_run, play, write_problem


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


@pytest.mark.parametrize(
    ("name", "fields", "said"),
    [
        ("resume", {"run_id": "nope"}, "There is no run nope in .*; the field “store” names another store"),
        ("resume", {}, "Give the run_id"),
        ("evolve", {"budget": -1}, "The form: “budget”"),
    ],
)
def test_bad_input_is_an_error_in_the_state_and_in_the_log(prefect_url, store, caplog, name, fields, said):
    with using(prefect_url):
        state = getattr(deployed, name)(**fields, store=str(store.root), return_state=True)
    assert state.is_failed() and re.search(said, state.message)
    assert ("prefect.flow_runs", logging.ERROR, state.message) in caplog.record_tuples


def test_what_a_run_waits_for_is_in_its_log(prefect_url, store, tmp_path, caplog, monkeypatch):
    def wait(session):
        spawn(lambda: session.search.gateway.tell("Waiting for `m`."), threading.Event()).result()
        raise BadInput("Enough.")

    monkeypatch.setattr(deployed, "run_to_end", wait)
    with using(prefect_url):
        deployed.evolve(str(write_problem(tmp_path / "problem")), store=str(store.root), return_state=True)
    assert ("prefect.flow_runs", logging.WARNING, "Waiting for “m”.") in caplog.record_tuples


@pytest.mark.parametrize(
    "each", [deployed.evolve, deployed.resume, deployed.steer, evolve, generation, compare]
)
def test_a_flow_and_its_form_have_no_backticks(each):
    assert "`" not in each.description + each.parameters.model_dump_json()


def test_only_quoted_names_lose_their_backticks():
    assert in_plain_words("Set `lag`, not ``` or `.\n`\x1b") == "Set “lag”, not ``` or `.\n`\\x1b"


def test_the_progress_counts_candidates_as_the_summary_does(store, tmp_path):
    with open_run(store, write_problem(tmp_path / "problem"), budget=12, max_candidates=12) as session:
        followed = Pages(session)
        session.listeners.append(followed.note)
        session.run(play)
        shown = [pages.render()[0].content for pages in (followed, Pages(session))]
    summary = summarise(store, "r")
    assert "stopped early" in summary.savings.fates() and summary.reopened.denials
    assert all(f"**Candidates** {summary.savings.fates()}\n" in page for page in shown)
