import pytest
from pydantic import ValidationError

from evoalloc_core.settings.models import ModelSettings


@pytest.mark.parametrize(
    "fields",
    [
        {"parameters": {"api_key": "sk-hunter2"}},
        {"parameters": {"extra_headers": {"Authorization": "Bearer sk-hunter2"}}},
        {"api_base": "http://me:sk-hunter2@127.0.0.1/v1"},
        {"api_base": "http://127.0.0.1/v1?key=sk-hunter2"},
        {"api_key_env": "sk-hunter2"},
        {"api_key": "sk-hunter2"},
    ],
)
def test_a_secret_is_refused_and_not_repeated(fields):
    with pytest.raises(ValidationError) as caught:
        ModelSettings(name="openai/m", **fields)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"api_base": "127.0.0.1:8000"}, "an address such as"),
        ({"input_price": 1}, "both"),
        ({"input_price": -1, "output_price": 1}, "greater than or equal"),
        ({"weight": 0}, "greater than"),
        ({"parameters": {"num_retries": 3}}, "manages num_retries"),
        ({"parameters": {"fallbacks": ["other"]}}, "manages fallbacks"),
    ],
)
def test_nonsense_is_refused(fields, reason):
    with pytest.raises(ValidationError, match=reason):
        ModelSettings(name="openai/m", **fields)


def test_ordinary_parameters_are_not_taken_for_secrets():
    parameters = {"max_tokens": 9, "prompt_cache_key": "a", "thinking": {"budget_tokens": 1024}}
    assert ModelSettings(name="openai/m", parameters=parameters).parameters == parameters
