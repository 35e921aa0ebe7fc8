"""One model at one address: its key, its price, and a single request to it."""

import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from evoalloc_core.base.errors import BadInput
from evoalloc_core.models import vectors
from evoalloc_core.models.failures import Failure, diagnose
from evoalloc_core.models.library import litellm, response_cost, response_format
from evoalloc_core.settings.models import ModelSettings

_NO_KEY = "no-key"
"""Sent to a base that has no `api_key_env`. Given nothing, LiteLLM would send it the user's hosted key."""
_KEY_VARIABLES = ("_API_KEY", "_ACCESS_KEY", "_TOKEN", "_SECRET")
_CHARACTERS_PER_TOKEN = 4
_CLAUDE_HOSTS = ("openrouter", "vertex_ai")
_UNSUPPORTED = re.compile(
    r"unsupported|not support|unrecognized|unknown|not (permitted|allowed)|deprecated|cannot both",
    re.IGNORECASE,
)
_ABOUT_SCHEMA = re.compile(r"response_format|schema|grammar", re.IGNORECASE)


@dataclass(frozen=True)
class Completion:
    status: str
    """`ok`, `empty`, `truncated` or `refused`."""
    text: str
    input_tokens: int
    output_tokens: int
    cost: float | None


class Endpoint:
    """Raises `BadInput`, without a request, if the model cannot be reached as it is set up."""

    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.has_answered = False
        try:
            self._model, self._provider, _, _ = litellm().get_llm_provider(settings.name)
        except litellm().BadRequestError:
            raise BadInput(
                f"Model {settings.name!r} names no provider that LiteLLM knows. Write it as provider/model, "
                f"such as openai/{settings.name} for any OpenAI-compatible server."
            ) from None
        self._key = self._find_key()
        self._prices = self._find_prices()
        self._refused: set[str] = set()
        self._renamed: dict[str, str] = {}

    def cost(self, input_tokens: int, output_tokens: int) -> float | None:
        """US dollars, or None if the price is unknown."""
        if self._prices is None:
            return None
        return input_tokens * self._prices[0] + output_tokens * self._prices[1]

    def options(
        self, schema: type[BaseModel] | None, chosen: Mapping[str, float] | None = None
    ) -> dict[str, Any]:
        """The parameters worth sending, given what the server has refused so far."""
        parameters = {**self.settings.parameters, **(chosen or {})}
        if chosen and "max_tokens" in chosen:
            parameters.pop("max_completion_tokens", None)  # the same cap, under its other name
        wanted: dict[str, Any] = {self._renamed.get(name, name): value for name, value in parameters.items()}
        if schema is not None:
            wanted["response_format"] = response_format(schema)
        return {
            name: value for name, value in wanted.items() if value is not None and name not in self._refused
        }

    def drop_refused_option(self, failure: Failure, options: Mapping[str, Any]) -> bool:
        """Stop sending the option that `failure` is about, if it is about one."""
        rejected = failure.status == "bad_request"
        named = [name for name in options if re.search(rf"\b{re.escape(name)}\b", failure.message)]
        if rejected and named and _UNSUPPORTED.search(failure.message):
            if named[0] == "max_tokens" and "max_completion_tokens" in failure.message:
                self._renamed["max_tokens"] = "max_completion_tokens"  # a cap on spending is worth keeping
            else:
                self._refused.add(named[0])
            return True
        # Servers word the refusal of a schema in every way, and some send it as a 500.
        crashed = failure.status == "server_error" and _ABOUT_SCHEMA.search(failure.message)
        if "response_format" in options and (rejected or crashed):
            self._refused.add("response_format")
            return True
        return False

    def send(
        self, system: str, user: str, options: Mapping[str, Any], timeout: float
    ) -> Completion | Failure:
        """Make exactly one request."""
        try:
            response = litellm().completion(
                messages=[*self._system(system), {"role": "user", "content": user}],
                **self._arguments(options, timeout),
            )
        except Exception as error:  # noqa: BLE001 - LiteLLM's errors share no narrower base
            return diagnose(error)
        self.has_answered = True
        return self._read(response, system + user)

    def embed(self, text: str, options: Mapping[str, Any], timeout: float) -> Completion | Failure:
        """Make exactly one request, for an embedding."""
        try:
            response = litellm().embedding(input=[text], **self._arguments(options, timeout))
        except Exception as error:  # noqa: BLE001 - as in `send`
            return diagnose(error)
        self.has_answered = True
        vector = vectors.pack(response.data[0].get("embedding")) if response.data else ""
        reported = getattr(response.usage, "prompt_tokens", 0) or 0
        tokens = reported if reported > 0 else math.ceil(len(text) / _CHARACTERS_PER_TOKEN)
        return Completion("ok" if vector else "empty", vector, tokens, 0, self.cost(tokens, 0))

    def redact(self, text: str, *, shortest: int) -> str:
        """`text` without any key of `shortest` characters or more."""
        keys = [value for name, value in os.environ.items() if name.endswith(_KEY_VARIABLES)]
        if self.settings.api_key_env and self._key:
            keys.append(self._key)
        for key in sorted((key.strip() for key in keys), key=len, reverse=True):
            if len(key) >= shortest:
                text = text.replace(key, "[key]")
        return text

    def _arguments(self, options: Mapping[str, Any], timeout: float) -> dict[str, Any]:
        return {
            "model": self.settings.name,
            "api_base": self.settings.api_base,
            "api_key": self._key,
            "timeout": timeout,
            "max_retries": 0,
            "drop_params": True,
            **options,
        }

    def _system(self, text: str) -> list[dict[str, Any]]:
        """Claude caches only what is marked. Other providers find a repeated beginning themselves."""
        if not text:
            return []
        if self._provider == "anthropic" or (self._provider in _CLAUDE_HOSTS and "claude" in self._model):
            marked = {"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}
            return [{"role": "system", "content": [marked]}]
        return [{"role": "system", "content": text}]

    def _read(self, response: Any, prompt: str) -> Completion:
        choice = response.choices[0] if response.choices else None
        message = getattr(choice, "message", None)
        text = str(getattr(message, "content", None) or "")
        written = text + str(getattr(message, "reasoning_content", None) or "")
        # LiteLLM turns missing usage into zeros, which would let a run pass its limits.
        usage = getattr(response, "usage", None)
        reported = (getattr(usage, "prompt_tokens", 0) or 0, getattr(usage, "completion_tokens", 0) or 0)
        tokens = (
            reported[0] if reported[0] > 0 else math.ceil(len(prompt) / _CHARACTERS_PER_TOKEN),
            reported[1] if reported[1] > 0 else math.ceil(len(written) / _CHARACTERS_PER_TOKEN),
        )
        cost = self.cost(*tokens)
        if self.settings.input_price is None and tokens == reported:
            cost = response_cost(response) or cost
        status = {"length": "truncated", "content_filter": "refused"}.get(
            getattr(choice, "finish_reason", "")
        )
        return Completion(status or ("ok" if text.strip() else "empty"), text, *tokens, cost)

    def _find_key(self) -> str | None:
        """None leaves it to LiteLLM, which knows each provider's variables and credential files."""
        name, variable = self.settings.name, self.settings.api_key_env
        if variable:
            if not (key := os.environ.get(variable, "").strip()):
                raise BadInput(f"Model {name} needs a key: set {variable}, which its api_key_env names.")
            return key
        if self.settings.api_base:
            return _NO_KEY
        missing = litellm().validate_environment(name)["missing_keys"]
        if variables := [variable for variable in missing if variable.endswith("_API_KEY")]:
            raise BadInput(
                f"Model {name} needs a key: set {' or '.join(variables)}, "
                "or give a local server's --api-base."
            )
        return None

    def _find_prices(self) -> tuple[float, float] | None:
        """Dollars per input and output token. The bundled list is read directly: a look-up may go online."""
        if self.settings.input_price is not None and self.settings.output_price is not None:
            return self.settings.input_price / 1e6, self.settings.output_price / 1e6
        for name in (f"{self._provider}/{self._model}", self._model):
            listed = litellm().model_cost.get(name, {})
            prices = listed.get("input_cost_per_token"), listed.get("output_cost_per_token")
            if listed.get("litellm_provider", "").startswith(self._provider) and None not in prices:
                return prices
        return None
