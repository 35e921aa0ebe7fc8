"""How models are reached."""

from evoalloc_core.settings.base import Section


class ModelSettings(Section):
    name: str
    """A LiteLLM model name, such as `openai/gpt-5-mini`."""
    api_base: str | None = None
    """Where it is served. Default: the top-level `api_base`, else the provider's own address."""


class ProviderSettings(Section):
    pass
