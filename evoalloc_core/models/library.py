"""LiteLLM, loaded on first use: the import takes seconds, and a run with no model never needs it.

Every use of a private or undocumented name of it is here, and tests/models checks each.
"""

import contextlib
import copy
import functools
import logging
import math
import os
import re
import threading
import warnings
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from pydantic import BaseModel

from evoalloc_core.models.lazy_exports import lazy_exports

_OFFLINE = {
    "DO_NOT_TRACK": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_MODE": "PRODUCTION",  # in any other mode the import reads a `.env` file
}
UNPRICED: ContextVar[frozenset[str]] = ContextVar("unpriced", default=frozenset())
"""In this context, LiteLLM looks for no price for a reply that names one of these models."""
_REFUSED = frozenset({"default", "minLength", "maxLength"})
"""Keywords that some strict servers reject. The caller validates the reply, so nothing is lost."""
_LONG_WAY = object()
_importing = threading.Lock()


def litellm() -> Any:
    """The module, set up to print nothing and to contact nobody but the model."""
    for name, value in _OFFLINE.items():  # each time: it reads some at a provider's first request
        os.environ.setdefault(name, value)
    with _importing:
        return _imported()


@functools.cache
def _imported() -> Any:
    with lazy_exports("openai.types"):  # a quarter of the time
        import litellm as library

    library.disable_hf_tokenizer_download = True
    library.suppress_debug_info = True
    library.DEFAULT_MAX_RETRIES = 0  # an embedding takes this in place of `max_retries=0`
    if "LITELLM_LOG" not in os.environ:  # some of its log goes to stdout, which belongs to `--json`
        logging.getLogger("LiteLLM").setLevel(logging.CRITICAL)
    # Its types set these off, and no user can act on them.
    warnings.filterwarnings("ignore", "Pydantic serializer warnings|.* the `ReadOnly` qualifier")
    with contextlib.suppress(ImportError, AttributeError, TypeError):  # a request then only costs more
        _log_only_for_callbacks(library)
        _remember_matches()
        _skip_missing_prices(library)
        _look_for_files_only_in_lists(library)
        _load_certificates()
    return library


def _add_shortcut(owner: Any, name: str, shortcut: Callable[..., Any]) -> None:
    """Try this before a function of LiteLLM's, which runs if it gives `_LONG_WAY` or no longer fits."""
    original = getattr(owner, name)

    def either(*arguments: object, **options: object) -> Any:
        with contextlib.suppress(AttributeError, TypeError):
            if (result := shortcut(*arguments, **options)) is not _LONG_WAY:
                return result
        return original(*arguments, **options)

    setattr(owner, name, either)


def _look_for_files_only_in_lists(library: Any) -> None:
    """To look for files in a user's message, LiteLLM imports part of its proxy. Plain text has none."""

    def keep_text(messages: Any, **_: object) -> Any:
        is_text = all(isinstance(each.get("content"), str) for each in messages if each.get("role") == "user")
        return messages if is_text else _LONG_WAY

    _add_shortcut(library.main, "update_messages_with_model_file_ids", keep_text)


def _load_certificates() -> None:
    """Once, or each of the requests that start together loads them for itself."""
    from litellm.llms.custom_httpx.http_handler import get_ssl_configuration

    with contextlib.suppress(OSError):  # the request will say what is wrong with them
        get_ssl_configuration()


def _log_only_for_callbacks(library: Any) -> None:
    """After each reply LiteLLM builds a record for its callbacks, even if there are none."""

    def skip_if_unwanted(call: Any, *_: object, **__: object) -> object:
        callbacks = library.callbacks, library.success_callback, call.dynamic_success_callbacks
        return _LONG_WAY if any(callbacks) or library.max_budget else None

    _add_shortcut(library.utils, "_schedule_sync_success_logging", skip_if_unwanted)


def _remember_matches() -> None:
    """For a model that is not in its list, each request tries all of its patterns a hundred times."""
    from litellm.litellm_core_utils.fallback_generalizations import _registry

    match = _registry.match_capabilities
    known = functools.cache(lambda model, _version: match(model))
    _add_shortcut(_registry, "match_capabilities", lambda model: copy.copy(known(model, _registry.version)))


def _skip_missing_prices(library: Any) -> None:
    """LiteLLM remembers no price that it failed to find, and the search is a third of a request's work."""

    def skip_if_unpriced(_call: Any, result: Any, *_: object, **__: object) -> object:
        return None if result.model in UNPRICED.get() else _LONG_WAY

    _add_shortcut(library.Logging, "response_cost_calculator", skip_if_unpriced)


def response_cost(response: Any) -> float | None:
    """LiteLLM's own sum in US dollars, which knows about cached tokens and tiers."""
    cost: float | None = response._hidden_params.get("response_cost")
    return cost


def stated_cost(response: Any) -> float | None:
    """US dollars, if the server says what it charged: in the usage, or in the header of a LiteLLM proxy."""
    usage = getattr(response, "usage", None)
    if (charged := getattr(usage, "cost", None)) is not None:
        # For a user's own key, OpenRouter's charge is only its fee.
        details = getattr(usage, "is_byok", False) and getattr(usage, "cost_details", None)
        upstream = details.get("upstream_inference_cost") if isinstance(details, dict) else None
        own = _dollars(charged.get("total_cost") if isinstance(charged, dict) else charged)
        return None if own is None else own + (_dollars(upstream) or 0)
    headers = response._hidden_params.get("additional_headers") or {}
    # A proxy also says 0 for a model that it has no price for.
    return _dollars(headers.get("llm_provider-x-litellm-response-cost")) or None


def _dollars(value: Any) -> float | None:
    try:
        return float(value) if 0 <= float(value) < math.inf else None
    except (TypeError, ValueError):
        return None


def response_header(error: Exception, name: str) -> str:
    """A header of the response that caused one of LiteLLM's errors, or nothing."""
    return str((getattr(error, "litellm_response_headers", None) or {}).get(name, "")).strip()


def response_format(shape: type[BaseModel]) -> dict[str, Any]:
    """A reply's schema for OpenAI's strict mode, with every field required and every object closed."""
    strict = litellm().utils.type_to_response_format_param(shape)["json_schema"]
    name = re.sub(r"[^\w-]", "_", strict["schema"]["title"], flags=re.ASCII)
    return {"type": "json_schema", "json_schema": strict | {"name": name, "schema": _plain(strict["schema"])}}


def _plain(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_plain(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: {name: _plain(inner) for name, inner in value.items()}
        if key in ("properties", "$defs")
        else _plain(value)
        for key, value in schema.items()
        if key not in _REFUSED
    }
