"""A gateway to one model, and replies in each provider's own form."""

from pydantic import BaseModel, ConfigDict

from evoalloc_core.base.journal import MemoryJournal
from evoalloc_core.budget.meter import Meter
from evoalloc_core.models.calls import recorded_calls
from evoalloc_core.models.gateway import Gateway
from evoalloc_core.models.request import Request
from evoalloc_core.settings.models import ModelSettings, ProviderSettings
from tests.support.model_server import ModelServer, Raw, error

CLAUDE, GEMINI = "anthropic/claude-sonnet-4-5", "gemini/gemini-2.5-flash"
BEDROCK = "bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0"
FLAGGED = Raw(
    403,
    {
        "error": {
            "code": 403,
            "message": 'lab/m requires moderation on Lab. Your input was flagged for "violence".',
            "metadata": {"reasons": ["violence"], "flagged_input": "kill the process if its credit balance"},
        }
    },
)
TIMED_OUT = error(408, "The request timed out.")
"""A timeout that no test has to wait for."""


class Verdict(BaseModel):
    model_config = ConfigDict(title="verdict")
    good: bool


class Client:
    """A gateway to one model, with a journal and a meter of its own."""

    def __init__(self, url, *, name="openai/m", journal=None, meter=None, provider=None, **model):
        self.name, self.journal, self.meter = name, journal or MemoryJournal(), meter or Meter()
        models = [ModelSettings(name=name, api_base=url, **model)]
        self.gateway = Gateway(models, ProviderSettings(**{"backoff": 0.001} | (provider or {})), self.meter)
        self.told = []
        self.gateway.tell = self.told.append

    def ask(self, key="k", **fields):
        request = {"key": key, "role": "test", "model": self.name, "system": "S", "user": "U"} | fields
        return self.gateway.bind(self.journal, 3)(Request(**request))

    @property
    def calls(self):
        return recorded_calls(self.journal)

    @property
    def statuses(self):
        return [call.status for call in self.calls]


def serving(*answers):
    """A server that gives these answers in turn, and then the last for ever."""
    queue = list(answers)
    return ModelServer(lambda _: queue.pop(0) if len(queue) > 1 else queue[0])


def waits_of(meter, monkeypatch):
    waits = []
    monkeypatch.setattr(meter, "sleep", waits.append)
    return waits


def from_claude(text, stop_reason="end_turn"):
    body = {"id": "m", "type": "message", "role": "assistant", "model": "claude-sonnet-4-5"}
    usage = {"input_tokens": 100, "output_tokens": 20}
    content = [{"type": "text", "text": text}] if text else []
    return Raw(200, body | {"content": content, "stop_reason": stop_reason, "usage": usage})


def from_bedrock(text, stop_reason="end_turn"):
    message = {"role": "assistant", "content": [{"text": text}]}
    usage = {"inputTokens": 100, "outputTokens": 20, "totalTokens": 120}
    return Raw(200, {"output": {"message": message}, "stopReason": stop_reason, "usage": usage})
