"""OpenEvolve's config, whose form SkyDiscover shares."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from evoalloc_core.problems.peers.config import Translation
from evoalloc_core.settings.base import Count, Number
from evoalloc_core.settings.files import read_text
from evoalloc_core.settings.models import KEY_VARIABLE

KEYS = frozenset({"llm", "prompt", "database", "evaluator", "max_iterations", "diff_based_evolution"})
"""Top-level keys that tell such a config from ours."""
THRESHOLDS = (0.5, 0.75)

_PARAMETERS = {"temperature": Number, "top_p": Number, "max_tokens": Count, "reasoning_effort": str}
_VARIABLE = re.compile(r"\$\{([^}]+)\}")
_LOOPBACK = ("localhost", "127.0.0.1", "::1", "0.0.0.0")


def translate(config: Translation, folder: Path) -> None:
    """`folder` holds the config."""
    config.set("description", _description(config, folder), "prompt.system_message")
    config.carry_count("max_iterations")
    config.carry("random_seed", "seed")
    config.carry("evaluator.timeout", "evaluation.timeout")
    config.carry("evaluator.memory_limit_mb", "evaluation.memory_mb")
    config.carry("evaluator.parallel_evaluations", "workers")
    config.carry("evaluator.evaluator_args", "evaluation.arguments")
    thresholds = config.take("evaluator.cascade_thresholds", list, "a list of numbers")
    config.set("evaluation.thresholds", thresholds, "evaluator.cascade_thresholds")
    if config.take("evaluator.cascade_evaluation", bool, "true or false") is False:
        config.set("evaluation.stages", 0)
    elif thresholds and len(thresholds) == 1:  # with no second threshold, the third stage is never run
        config.set("evaluation.stages", 2)
    if config.wants_models:
        config.carry("llm.timeout", "provider.timeout")
        _models(config)


def _description(config: Translation, folder: Path) -> str | None:
    message: str | None = config.take("prompt.system_message", str, "text")
    templates = config.take("prompt.template_dir", str, "a folder's name")
    name = message or "system_message"
    if templates and re.fullmatch(r"\w{1,80}", name):
        # The folder is given from wherever the peer is started, often the root of its repository.
        for place in (folder / templates, folder / Path(templates).name):
            if (place / f"{name}.txt").is_file():
                return read_text(place / f"{name}.txt")
    return None if name == "system_message" else message


def _models(config: Translation) -> None:
    shared = {name: config.take(f"llm.{name}") for name in ("api_base", "api_key", "provider", *_PARAMETERS)}
    listed = list(config.take("llm.models", list, "a list of models") or [])
    key = "llm.models" if listed else "llm.primary_model"
    for rank, usual in (("primary", 1.0), ("secondary", 0.2)):
        name, weight = config.take(f"llm.{rank}_model"), config.take(f"llm.{rank}_model_weight")
        if name:
            listed.append({"name": name, "weight": usual if weight is None else weight})
    if not all(isinstance(entry, dict) and isinstance(entry.get("name"), str) for entry in listed):
        raise config.fault(key, "each model needs a `name`, as text")
    entries = (shared | {k: v for k, v in entry.items() if v is not None} for entry in listed)
    models: dict[str, dict[str, Any]] = {}
    for model in (_model(config, entry) for entry in entries if entry.get("weight") != 0):
        models.setdefault(model["name"], model)  # one model is often both primary and secondary
    config.set_models(list(models.values()), key)


def _model(config: Translation, entry: Mapping[str, Any]) -> dict[str, Any]:
    if entry["provider"] not in (None, "openai"):
        raise config.fault("llm.provider", f"provider {entry['provider']} is not an API. Give --model")
    name = _expanded(config, entry["name"], "llm.models")
    model = {
        "name": f"openai/{name}" if entry["api_base"] or "/" not in name else name,
        "weight": entry.get("weight", 1),
        "parameters": {
            key: config.convert(entry[key], kind, f"llm.{key}")
            for key, kind in _PARAMETERS.items()
            if entry[key] is not None
        },
    }
    if config.ours.api_base:
        return model | {"name": f"openai/{name}"}
    base = _expanded(config, str(entry["api_base"] or ""), "llm.api_base")
    try:
        host = urlsplit(base).hostname
    except ValueError:
        raise config.fault("llm.api_base", "expected an address such as http://127.0.0.1:8000/v1") from None
    own = not base or host == "api.openai.com"
    variable = _key_variable(config, entry["api_key"], local=host in _LOOPBACK, own=own)
    return model | {"api_base": None if own else base, "api_key_env": variable}


def _key_variable(config: Translation, key: object, *, local: bool, own: bool) -> str | None:
    """`own` is for a provider at its own address, whose usual variable LiteLLM knows."""
    if match := _VARIABLE.fullmatch(str(key)):
        return match[1]
    if not key:
        return None if local or own else "OPENAI_API_KEY"
    config.notes.append(
        f"The config spells out an API key, which is neither used nor stored. Put it in {KEY_VARIABLE}."
    )
    return KEY_VARIABLE if KEY_VARIABLE in os.environ or not (local or own) else None


def _expanded(config: Translation, text: str, key: str) -> str:
    if missing := [name for name in _VARIABLE.findall(text) if name not in os.environ]:
        raise config.fault(key, f"the variable {missing[0]} is not set. Set it, or give --model")
    return _VARIABLE.sub(lambda match: os.environ[match[1]], text)
