"""What makes LiteLLM quick to import, and its first request quick to send."""

import importlib
import sys

import pytest

from evoalloc_core.models.lazy_exports import lazy_exports
from evoalloc_core.models.library import litellm
from tests.models.test_library import CHANGED

FILES = {
    "__init__.py": "from .a import A as A\nfrom .b import B as Renamed\n",
    "a.py": "A = 1",
    "b.py": "B = 2",
    "busy/__init__.py": "from .c import C\nD = C + 1\n",
    "busy/c.py": "C = 3",
}


@pytest.fixture
def package(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (file := tmp_path / "exporter" / name).parent.mkdir(exist_ok=True)
        file.write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    finders = list(sys.meta_path)
    with lazy_exports("exporter"):
        importlib.import_module("exporter.busy")
    assert sys.meta_path == finders
    yield sys.modules["exporter"]
    for name in [name for name in sys.modules if name.startswith("exporter")]:
        del sys.modules[name]


def test_a_name_loads_only_its_own_module(package):
    assert package.A == 1
    assert "exporter.b" not in sys.modules


def test_the_package_offers_all_that_it_would(package):
    exec("from exporter import *", names := {})
    assert (names["A"], names["Renamed"]) == (1, 2)
    assert {"A", "Renamed"} <= set(dir(package))
    assert not hasattr(package, "B")


def test_a_module_is_an_attribute_of_its_package(package):
    assert package.b.B == 2


def test_a_package_with_code_of_its_own_runs_it(package):
    assert package.busy.D == 4


def test_only_a_message_that_may_hold_a_file_is_searched_for_one():
    update = litellm().main.update_messages_with_model_file_ids
    assert update.__module__ == litellm.__module__, CHANGED.format("update_messages_with_model_file_ids")
    messages = [{"role": "user", "content": [{"type": "file", "file": {"file_id": "ours"}}]}]
    update(messages=messages, model_id="m", model_file_id_mapping={"ours": {"m": "theirs"}})
    assert messages[0]["content"][0]["file"]["file_id"] == "theirs"


def test_the_certificates_are_loaded_before_any_request():
    handler = litellm().llms.custom_httpx.http_handler
    assert handler.get_ssl_configuration() is handler.get_ssl_configuration(), CHANGED.format("its cache")
