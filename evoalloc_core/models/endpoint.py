"""One model at one address, and a single request to it."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import BaseModel

from evoalloc_core.base.errors import BadInput
from evoalloc_core.models import vectors
from evoalloc_core.models.billing import Tariff, list_prices
from evoalloc_core.models.credentials import find_credentials
from evoalloc_core.models.failures import Failure, diagnose
from evoalloc_core.models.library import UNPRICED, litellm, response_cost
from evoalloc_core.models.options import CACHE_MARKER, Options
from evoalloc_core.settings.models import ModelSettings

_CLAUDE_HOSTS = ("bedrock", "openrouter", "vertex_ai")
_ENDINGS = {"length": "truncated", "content_filter": "refused"}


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
        library = litellm()  # not in the `except`, where Ctrl-C during the import would wait for it again
        try:
            model, provider, _, _ = library.get_llm_provider(settings.name)
        except library.BadRequestError:
            raise BadInput(
                f"Model {settings.name!r} names no provider that LiteLLM knows. Write it as provider/model, "
                f"such as openai/{settings.name} for any OpenAI-compatible server."
            ) from None
        self._credentials = find_credentials(settings, provider)
        self._prices = list_prices(provider, model)
        self._unpriced: frozenset[str] = frozenset()
        """The models named in replies that counted their tokens, and that LiteLLM had no price for."""
        # Claude caches only what is marked. Other models find a repeated beginning themselves.
        is_claude = provider == "anthropic" or (provider in _CLAUDE_HOSTS and "claude" in model)
        self.accepted = Options({**settings.parameters, CACHE_MARKER: is_claude or None})

    @cached_property
    def tariff(self) -> Tariff:
        return Tariff(self.settings, self._prices)

    def options(
        self, schema: type[BaseModel] | None, chosen: Mapping[str, float] | None = None
    ) -> dict[str, Any]:
        """Those worth sending, given what the server has refused so far."""
        return self.accepted.to_send(schema, chosen or {})

    def send(
        self, system: str, user: str, options: Mapping[str, Any], timeout: float
    ) -> Completion | Failure:
        """Make exactly one request."""
        marked = [{"type": "text", "text": system, "cache_control": {"type": "ephemeral"}}]
        first = [{"role": "system", "content": marked if CACHE_MARKER in options else system}]
        messages = [*(first if system else []), {"role": "user", "content": user}]
        response = self._call("completion", [system, user], options, timeout, messages=messages)
        if isinstance(response, Failure):
            return response
        counted = getattr(getattr(response, "usage", None), "prompt_tokens", 0)
        if counted and self._prices is None and not response_cost(response):
            self._unpriced |= {response.model}
        choice = response.choices[0] if response.choices else None
        text, thoughts, refusal = (
            str(getattr(getattr(choice, "message", None), part, None) or "")
            for part in ("content", "reasoning_content", "refusal")
        )
        status = "refused" if refusal else _ENDINGS.get(getattr(choice, "finish_reason", ""))
        charge = self.tariff.for_reply(response, system + user, text + thoughts + refusal)
        return Completion(status or ("ok" if text.strip() else "empty"), refusal or text, *charge)

    def embed(self, text: str, options: Mapping[str, Any], timeout: float) -> Completion | Failure:
        """Make exactly one request, for an embedding."""
        response = self._call("embedding", [text], options, timeout, input=[text])
        if isinstance(response, Failure):
            return response
        vector = vectors.pack(response.data[0].get("embedding")) if response.data else ""
        return Completion("ok" if vector else "empty", vector, *self.tariff.for_reply(response, text, ""))

    def _call(
        self, function: str, prompts: list[str], options: Mapping[str, Any], timeout: float, **content: object
    ) -> Any:
        """LiteLLM's response, or a `Failure`."""
        arguments = {
            "model": self.settings.name,
            "api_base": self.settings.api_base,
            "timeout": timeout,
            "max_retries": 0,
            "drop_params": True,
            **self._credentials,
            **{name: value for name, value in options.items() if name != CACHE_MARKER},
            **content,
        }
        began, unpriced = time.monotonic(), UNPRICED.set(self._unpriced)
        try:
            return getattr(litellm(), function)(**arguments)
        except Exception as error:  # noqa: BLE001 - LiteLLM's errors share no narrower base
            return diagnose(error, prompts, time.monotonic() - began)
        finally:
            UNPRICED.reset(unpriced)
