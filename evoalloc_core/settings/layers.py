"""Settings in layers: a peer's config, the problem's, `--config`, the preset, then flags. Later ones win."""

import difflib
import os
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from evoalloc_core.base.errors import BadInput
from evoalloc_core.base.registry import part_name
from evoalloc_core.settings.base import words
from evoalloc_core.settings.files import read_text, read_yaml
from evoalloc_core.settings.run import LIMITS, Settings
from evoalloc_core.settings.search import SearchSettings
from evoalloc_core.settings.spelling import respelled, setting_name
from evoalloc_core.settings.yaml_text import YamlError, YamlTooLarge, parse_yaml

PAPER = {
    "generation_size": 1,
    "lag": 0,
    "spending": {"choose_operator": False, "repairs": 0},
    "allocator": {
        "name": "evoalloc",
        "batch": False,
        "exploration_rate": 0.3,
        "partial_share": 8 / 30,
        "partial_size": None,
        "racing": False,
        "pacing": False,
        "show_estimate": False,
        "weighted_exploration": False,
        "warmup_limit": None,
        "contest_limit": None,
    },
}
_ARCHIVE = {"archive_size", "islands", "diversity"}
_FILES = ("questions.file", "questions.holdout")
_PATH_LISTS = ("sandbox.read", "sandbox.write")
"""These, `evaluation.python` and the program of `agent.command` are relative to the file that gives them."""


@dataclass(frozen=True)
class Layer:
    source: str
    """Named in errors."""
    values: Mapping[str, Any]
    """Keys may be dotted. They and the choices may be given in any letter case, and are kept in ours."""
    folder: Path = Path()

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", respelled(self.values, Settings, self.source))

    @classmethod
    def from_file(cls, path: Path) -> "Layer":
        return cls(str(path), read_yaml(path), path.parent)

    @classmethod
    def from_assignment(cls, assignment: str) -> "Layer":
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals or not key:
            raise BadInput(f"--set takes key=value, such as evaluation.timeout=30, not {assignment!r}.")
        field = dict(known_settings()).get(setting_name(key))
        is_line = setting_name(key) == "agent.command" and not text.startswith("[") and text != "null"
        if is_line or (field and field.annotation is str):
            return cls("--set", {key: text})
        try:
            return cls("--set", {key: parse_yaml(text)})
        except YamlTooLarge as error:
            raise BadInput(f"--set {key}: {error}") from None
        except YamlError:
            return cls("--set", {key: text})


def resolve(layers: Sequence[Layer], flags: Sequence[Layer] = ()) -> Settings:
    """The settings of a new run, with its seed drawn and its default limit filled in."""
    settings = combine([*layers, *flags])
    if settings.preset:
        folder = next((layer.folder for layer in reversed(layers) if "presets" in layer.values), Path())
        own = Layer(f"presets.{settings.preset}", settings.presets.get(settings.preset, {}), folder)
        settings = combine([*layers, Layer("the preset", PAPER), own, *flags])
    # Named for good, so that a model given on a resume does not change the allocator. A run stored with no
    # `batch` goes on without, and so finds the replies in its journal.
    batch = settings.allocator.batch is not False
    allocator = settings.allocator.model_copy(update={"name": settings.allocator_name, "batch": batch})
    chosen: dict[str, object] = {"allocator": allocator}
    if settings.solver.enabled and not settings.solver.model and settings.models:
        chosen["solver"] = settings.solver.model_copy(update={"model": settings.models[0].handle})
    if settings.evaluation.timing and "direction" not in settings.model_fields_set:
        chosen["direction"] = "minimize"
    if settings.max_time and "lag" not in settings.model_fields_set:
        chosen["lag"] = "auto"
    chosen["search"] = _with_search_defaults(settings, is_auto=chosen.get("lag", settings.lag) == "auto")
    if settings.evaluation.objectives:
        chosen |= _first_objective(settings, layers, flags)
    if settings.seed is None:
        chosen["seed"] = secrets.randbelow(2**31)
    if all(getattr(settings, limit) is None for limit in LIMITS):
        chosen["budget"] = float(settings.default_budget)
    return count_as_preset(settings.model_copy(update=chosen))


def _with_search_defaults(settings: Settings, *, is_auto: bool) -> SearchSettings:
    """Two that are on for a new run, unless the user has shaped what they change. Older runs lack them."""
    given = settings.search.model_fields_set
    shaped = settings.preset or given & _ARCHIVE
    defaults = {
        "greedy": is_auto and bool(settings.proposers or settings.mutator) and not shaped,
        "growth": "generation_size" not in settings.model_fields_set,
    }
    return settings.search.model_copy(
        update={name: True for name, on in defaults.items() if on and name not in given}
    )


def _first_objective(
    settings: Settings, layers: Sequence[Layer], flags: Sequence[Layer]
) -> dict[str, object]:
    """The settings that make it the score. They replace those of an earlier file, but not of a flag."""
    name, direction = next(iter(settings.evaluation.objectives.items()))
    since = set[str]()
    for group in (*([layer] for layer in layers), flags):
        keys = {key for layer in group for key, _ in _leaves(layer.values)}
        since = keys if "evaluation.objectives" in keys else since | keys
    if ("evaluation.objective" in since and settings.evaluation.objective not in (None, name)) or (
        "direction" in since and settings.direction != direction
    ):
        raise BadInput(
            f"evaluation.objectives begins with `{name}: {direction}`, which makes that the score, but "
            "`direction` or `evaluation.objective` says otherwise. Leave those two out, or change the order."
        )
    return {"direction": direction, "evaluation": settings.evaluation.model_copy(update={"objective": name})}


def with_greedy_parents(settings: Settings) -> Settings:
    """The built-in mutator edits only the best program, unless a preset or the user shapes the archive."""
    shaped = settings.search.model_fields_set & _ARCHIVE
    if settings.proposers or settings.mutator or settings.preset or shaped:
        return settings
    search = settings.search.model_copy(update={"archive_size": 1, "islands": 1})
    return settings.model_copy(update={"search": search})


def count_as_preset(settings: Settings) -> Settings:
    """Under the preset, a budget counts full evaluations."""
    if settings.preset and settings.budget is not None:
        limit = min(int(settings.budget), settings.full_evals or int(settings.budget))
        return settings.model_copy(update={"budget": None, "full_evals": limit})
    return settings


def combine(layers: Sequence[Layer]) -> Settings:
    """Validated after each layer, so that an error names the one at fault."""
    values: dict[str, Any] = {}
    settings = Settings()
    for layer in layers:
        for key, value in _leaves(layer.values):
            _assign(values, *_spelled_out(key, value, layer.folder))
        try:
            settings = Settings.model_validate(values)
        except ValidationError as error:
            raise BadInput("\n".join(_explain(layer.source, e) for e in error.errors()[:5])) from None
    return settings


def known_settings(section: type[BaseModel] = Settings, prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Every setting, by its dotted name."""
    for name, field in section.model_fields.items():
        kinds = (field.annotation, *get_args(field.annotation))
        inner = next((k for k in kinds if isinstance(k, type) and issubclass(k, BaseModel)), None)
        if not inner or field.description:
            yield prefix + name, field
        if inner:
            yield from known_settings(inner, f"{prefix}{name}.")


def _leaves(values: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Dotted names and values, so that a layer changes only the keys of a section that it names."""
    for key, value in values.items():
        field = Settings.model_fields.get(key)
        if field and isinstance(field.default, BaseModel) and isinstance(value, Mapping | None):
            yield from ((f"{key}.{inner}", leaf) for inner, leaf in (value or {}).items())
        else:
            yield str(key), value


def _spelled_out(key: str, value: object, folder: Path) -> tuple[str, object]:
    """The long form of a shorthand."""
    if key == "description" and value is None:
        return key, ""
    if key in ("allocator", "allocator.name"):
        return "allocator.name", part_name("allocator", value) if isinstance(value, str) else value
    if key == "dask":
        return "dask.address", value
    if key in ("model", "models"):
        listed = value if isinstance(value, list | tuple) else [value] if value else []
        return "models", [{"name": model} if isinstance(model, str) else model for model in listed]
    if key == "prompts" and isinstance(value, str):
        if not (templates := sorted((folder / Path(value).expanduser()).glob("*.md"))):
            raise BadInput(f"`prompts`: {folder / value} is no folder of .md templates. Check the path.")
        return key, {path.stem: read_text(path) for path in templates}
    if key in _PATH_LISTS and isinstance(value, str | list):
        items = [value] if isinstance(value, str) else value
        return key, [_anchored(item, folder) for item in items]
    if key in _FILES:
        return key, _anchored(value, folder)
    if key in ("agent", "agent.command"):
        return "agent.command", _with_anchored_program(value, folder)
    if key == "evaluation.python" and isinstance(value, str):
        path = folder / Path(value).expanduser()
        # Not resolved: a virtual environment's interpreter is a link, and works only under its own name.
        return key, str(path.absolute()) if "/" in value or path.exists() else value
    return key, value


def _anchored(item: object, folder: Path) -> object:
    is_relative = isinstance(item, str) and item and not item.startswith("~")
    return str((folder / str(item)).absolute()) if is_relative else item


def _with_anchored_program(command: object, folder: Path) -> object:
    """The agent runs in a copy of the problem, which need not have a script that lies beside the settings."""
    with suppress(ValueError):  # validation reports it
        match words(command):
            case [str(program), *arguments] if "/" in program:
                return [str((folder / os.path.expanduser(program)).absolute()), *arguments]  # noqa: PTH111
    return command


def _assign(values: dict[str, Any], key: str, value: object) -> None:
    *sections, name = key.split(".")
    for section in sections:
        inner = values.get(section)
        values[section] = dict(inner) if isinstance(inner, dict) else {}
        values = values[section]
    values[name] = value


def _explain(source: str, error: ErrorDetails) -> str:
    key = ".".join(part for part in error["loc"] if isinstance(part, str))
    if error["type"] == "extra_forbidden":
        names = [name for name, _ in known_settings()]
        elsewhere = [name for name in names if name.endswith("." + key.rpartition(".")[2])]
        others = [name for name in [*names, *Settings.model_fields] if not key.startswith(f"{name}.")]
        close = elsewhere or difflib.get_close_matches(key, others, 1, 0.75)
        close.sort(key=lambda name: (name.startswith("agent."), name))  # few runs have a coding agent
        hint = f"Did you mean `{'` or `'.join(close)}`?" if close else "docs/settings.md lists them all."
        return f"{source}: `{key}` is not a setting. {hint}"
    given = error["input"]
    may_be_secret = "api_" in key or key == "agent.command"
    shown = (
        f" (got {repr(given)[:60]})"
        if isinstance(given, str | int | float | None) and not may_be_secret
        else ""
    )
    cause = error["msg"].removeprefix("Value error, ")
    return f"{source}: `{key}`: {cause[0].lower()}{cause[1:]}{shown}."
