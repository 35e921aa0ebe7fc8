"""What a request is signed with. Settings hold no secret, so it all comes from the environment."""

import os
from importlib.util import find_spec

from evoalloc_core.base.errors import BadInput
from evoalloc_core.models.library import litellm
from evoalloc_core.settings.models import ModelSettings

_NO_KEY = "no-key"
"""Sent to a base that has no `api_key_env`. Given nothing, LiteLLM would send it the user's hosted key."""
_SECRET_VARIABLES = ("_API_KEY", "_ACCESS_KEY", "_TOKEN", "_TOKEN_BEDROCK", "_SECRET", "AZURE_PASSWORD")
_AZURE_ADDRESSES = ("AZURE_API_BASE", "AZURE_OPENAI_ENDPOINT")
_AZURE_KEYS = ("AZURE_API_KEY", "AZURE_OPENAI_API_KEY")
_AZURE_TOKENS = ("AZURE_AD_TOKEN", "AZURE_OPENAI_AD_TOKEN")
_AZURE_PRINCIPAL = "AZURE_CLIENT_ID"


def find_credentials(model: ModelSettings, provider: str) -> dict[str, str]:
    """Arguments for LiteLLM. With none, it reads the provider's own variables and credential files.

    Raises `BadInput` if something is known to be missing.
    """
    if provider.startswith("vertex_ai") and not (find_spec("google") and find_spec("google.auth")):
        raise BadInput(
            f"Model {model.name} needs Google's library to sign in to Vertex AI. "
            "Install it in EvoAlloc's environment: pip install 'litellm[google]'."
        )
    if variable := model.api_key_env:
        if not (key := _first_set(variable)):
            raise BadInput(f"Model {model.name} needs a key: set {variable}, which its api_key_env names.")
        return {"api_key": key}
    if model.api_base:
        return {"api_key": _NO_KEY}
    if provider == "azure":
        return _for_azure(model.name)
    missing = litellm().validate_environment(model.name)["missing_keys"]
    if variables := [variable for variable in missing if variable.endswith("_API_KEY")]:
        raise BadInput(
            f"Model {model.name} needs a key: set {' or '.join(variables)}, "
            "or give a local server's --api-base."
        )
    return {}


def redact(text: str, *variables: str | None, shortest: int) -> str:
    """`text` without any key of `shortest` characters or more, from the usual variables or from these."""
    keys = [
        value.strip()
        for name, value in os.environ.items()
        if name.endswith(_SECRET_VARIABLES) or name in variables
    ]
    for key in sorted(keys, key=len, reverse=True):
        if len(key) >= shortest:
            text = text.replace(key, "[key]")
    return text


def _for_azure(name: str) -> dict[str, str]:
    """LiteLLM's own check knows one of the ways to sign in, and its client is not given AZURE_AD_TOKEN."""
    if not _first_set(*_AZURE_ADDRESSES):
        raise BadInput(f"Model {name} needs its resource's address: set {' or '.join(_AZURE_ADDRESSES)}.")
    if key := _first_set(*reversed(_AZURE_KEYS)):  # in LiteLLM's order
        return {"api_key": key}
    if token := _first_set(*_AZURE_TOKENS):
        return {"azure_ad_token": token}
    if _first_set(_AZURE_PRINCIPAL):
        return {}
    raise BadInput(
        f"Model {name} needs a key: set {' or '.join(_AZURE_KEYS)}. For Entra ID, set {_AZURE_TOKENS[0]}, "
        f"or {_AZURE_PRINCIPAL} with AZURE_TENANT_ID and AZURE_CLIENT_SECRET."
    )


def _first_set(*variables: str) -> str:
    return next(filter(None, (os.environ.get(variable, "").strip() for variable in variables)), "")
