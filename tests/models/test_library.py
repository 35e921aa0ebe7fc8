"""The private and undocumented names of LiteLLM that we use."""

import inspect
import threading
from types import SimpleNamespace

import pytest
from pydantic import BaseModel

from evoalloc_core.models.endpoint import Endpoint
from evoalloc_core.models.library import litellm, response_cost, response_format, response_header, stated_cost
from evoalloc_core.settings.models import ModelSettings
from tests.support.model_server import ModelServer, Raw, completion

CHANGED = "LiteLLM has changed `{}`. Adapt evoalloc_core/models/library.py."


def ask(answer):
    with ModelServer(lambda _: answer) as server:
        messages = [{"role": "user", "content": "Hello"}]
        return litellm().completion(
            "openai/gpt-4o", messages, api_base=server.url, api_key="-", max_retries=0
        )


def test_a_response_has_its_cost():
    response = ask("Hello")
    assert hasattr(response, "_hidden_params"), CHANGED.format("_hidden_params")
    assert response_cost(response), CHANGED.format("response_cost")


def test_a_response_has_the_cost_that_a_proxy_states():
    response = ask(Raw(200, completion("Hello"), {"x-litellm-response-cost": "0.25"}))
    assert stated_cost(response) == 0.25, CHANGED.format("additional_headers")


def test_an_error_has_the_headers_of_its_response():
    with pytest.raises(litellm().RateLimitError) as caught:
        ask(Raw(429, {"error": {"message": "Slow down."}}, {"retry-after": "7"}))
    assert response_header(caught.value, "retry-after") == "7", CHANGED.format("litellm_response_headers")


def test_a_reply_is_logged_only_if_there_is_a_callback(monkeypatch):
    handled, called, handler = [], threading.Event(), litellm().Logging.success_handler
    monkeypatch.setattr(litellm().Logging, "success_handler", lambda *it: handled.append(it) or handler(*it))
    monkeypatch.setattr(litellm(), "success_callback", [])
    ask("Unheard")
    litellm().success_callback.append(lambda *_: called.set())
    ask("Heard")
    assert called.wait(30)
    assert len(handled) == 1, CHANGED.format("utils._schedule_sync_success_logging")


def test_an_unlisted_model_is_matched_with_the_patterns_only_once(monkeypatch):
    rules = litellm().litellm_core_utils.fallback_generalizations
    first = rules.match_capability_generalizations("claude-opus-99-9")
    monkeypatch.setattr(rules._registry, "capability_rules", ())
    assert first, CHANGED.format("fallback_generalizations")
    assert rules.match_capability_generalizations("claude-opus-99-9") == first, CHANGED.format("_registry")


def test_a_shortcut_is_given_up_if_litellm_lacks_a_name_that_it_reads(monkeypatch):
    rules = litellm().litellm_core_utils.fallback_generalizations
    monkeypatch.delattr(rules._registry, "version")
    assert rules.match_capability_generalizations("claude-opus-99-9")
    logged = []
    call = SimpleNamespace(claim_sync_success_log=lambda: logged.append(1))
    litellm().utils._schedule_sync_success_logging(call, None, None, None, None)
    assert logged


def test_a_missing_price_is_sought_once_for_each_model_that_replies(monkeypatch):
    sought, calculate = [], litellm().response_cost_calculator
    monkeypatch.setattr(
        litellm(), "response_cost_calculator", lambda **it: sought.append(1) or calculate(**it)
    )
    names = iter(["own", "own", "gpt-4o", "gpt-4o"])
    with ModelServer(lambda _: Raw(200, completion("Hello") | {"model": next(names)})) as server:
        endpoint = Endpoint(ModelSettings(name="openai/router", api_base=server.url))
        replies = [(endpoint.send("", "Hello", {}, 30).cost, len(sought)) for _ in range(4)]
    assert [bool(cost) for cost, _ in replies] == [False, False, True, True]
    assert 0 < replies[0][1] == replies[1][1], CHANGED.format("Logging.response_cost_calculator")


def test_a_schema_is_made_strict():
    class Shape(BaseModel):
        size: int = 0

    changed = CHANGED.format("utils.type_to_response_format_param")
    assert hasattr(litellm().utils, "type_to_response_format_param"), changed
    schema = response_format(Shape)["json_schema"]["schema"]
    assert (schema["required"], schema["additionalProperties"]) == (["size"], False), changed


@pytest.mark.parametrize("name", ["disable_hf_tokenizer_download", "suppress_debug_info"])
def test_a_switch_that_we_set_exists(name):
    assert f"\n{name}" in inspect.getsource(litellm()), CHANGED.format(name)
