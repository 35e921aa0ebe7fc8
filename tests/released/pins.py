"""What is released, as facts in `surface/*.json`, and how today's code is held to them.

Those files are never generated again, only added to for a release: `ADD_PINS=1 pytest tests/released` writes
the names that are new, and changes none that is there. So a pin that fails is mended in the code.

Each line is a name and its facts. Further names and facts are allowed, and so are further items in a list.
"""

import inspect
import json
import os
import types
import typing
from collections import abc
from pathlib import Path

import duckdb

import evoalloc

SURFACE = Path(__file__).with_name("surface")
PACKAGES = ("evoalloc", "evoalloc_core", "flows", "storage", "tasks")
MACHINERY = {
    "history": {"extend", "through"},
    "budget": {"reserving", "evaluations_left"},
    "spent": {"after"},
    "memory": {"contest", "beliefs", "legacy", "revised_at", "reflected_at"}
    | {"strategies_drafted", "experiences_added"},
}
"""Within reach of a plug-in or a template, but only there for the run's own bookkeeping."""


def hold(subject, found):
    path = SURFACE / f"{subject}.json"
    pinned = json.loads(path.read_text()) if path.exists() else {}
    found = json.loads(json.dumps(found))
    if broken := list(breaches(pinned, found)):
        raise AssertionError("\n".join([f"What {path.name} pins as released has changed:", *broken]))
    if os.environ.get("ADD_PINS"):
        pinned = found | pinned
        lines = (f"{json.dumps(name)}: {json.dumps(pinned[name])}" for name in sorted(pinned))
        path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    assert pinned, f"{path.name} is missing"


def breaches(pinned, found):
    for name, facts in pinned.items():
        if name not in found:
            yield f"{name} is gone"
            continue
        for fact, was in facts.items():
            now = found[name].get(fact, "nothing")
            if not _kept(fact, was, now):
                yield f"{name}: its {fact} was {was!r}, and is {now!r}"
    for name, facts in found.items():
        owner = name.rpartition(" ")[0]
        if facts.get("required") and owner in pinned and not pinned.get(name, {}).get("required"):
            yield f"{name} is required, and was not"


def _kept(fact, was, now):
    if fact == "required":
        return True  # to become optional breaks nothing
    if fact == "default" or not (isinstance(was, list) and isinstance(now, list)):
        return was == now
    return [item for item in now if item in was] == was


class Ours:
    """Stands for a class that is not public, whose name may change."""


def hints(thing):
    """Its annotations, with those that only a type checker imports."""
    names = {}
    while True:
        try:
            return typing.get_type_hints(thing, localns=names or None)
        except NameError as error:
            if error.name in names:
                raise
            names[error.name] = getattr(evoalloc, error.name, None) or getattr(duckdb, error.name, Ours)


def choices(hint, *, literals=True):
    """The members of a type, as words that do not depend on where anything is defined."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Annotated, typing.ClassVar, typing.Required, typing.NotRequired):
        return choices(arguments[0], literals=literals)
    if origin in (typing.Union, types.UnionType):
        return sorted({word for member in arguments for word in choices(member, literals=literals)})
    if origin is typing.Literal:
        return sorted({repr(value) if literals else type(value).__name__ for value in arguments})
    if isinstance(hint, list):
        return [f"[{', '.join(map(spelled, hint))}]"]
    if arguments:
        return [f"{spelled(origin)}[{', '.join(map(spelled, arguments))}]"]
    if isinstance(hint, type) and (hint is Ours or _is_ours(hint)):
        public = (name for name in evoalloc.__all__ if getattr(evoalloc, name) is hint)
        return [next(public, "object")]
    return [{type(None): "None", ...: "..."}.get(hint) or getattr(hint, "__name__", str(hint))]


def spelled(hint):
    return " | ".join(choices(hint, literals=False))


def _is_ours(kind):
    return kind.__module__.partition(".")[0] in PACKAGES


def arguments_of(name, function, annotations=None, skip=0):
    """A line for each argument, those in an unpacked `TypedDict` too."""
    found, annotations = {}, annotations or {}
    for position, parameter in enumerate(list(inspect.signature(function).parameters.values())[skip:]):
        hint = annotations.get(parameter.name)
        if typing.get_origin(hint) is typing.Unpack:
            (keywords,) = typing.get_args(hint)
            for key, inner in hints(keywords).items():
                required = {"required": True} if key in keywords.__required_keys__ else {}
                found[f"{name} {key}"] = {"kind": "keyword-only", "type": choices(inner), **required}
            continue
        facts = {"kind": parameter.kind.description}
        if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD:
            facts["position"] = position
        if hint:
            facts["type"] = choices(hint)
        if parameter.default is not parameter.empty:
            facts["default"] = _default(function, parameter)
        elif parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            facts["required"] = True
        found[f"{name} {parameter.name}"] = facts
    return found


def _default(function, parameter):
    field = getattr(function, "__dataclass_fields__", {}).get(parameter.name)
    return repr(field.default_factory() if field and callable(field.default_factory) else parameter.default)


def note(found, name, value):
    """Add a live value to `found`, with all that can be reached from it. None says nothing of a type."""
    facts = found.setdefault(name, {})
    if value is None or name.count(".") > 5:
        return
    kind, first = _kind(value), "type" not in facts
    facts["type"] = sorted({*facts.get("type", ()), kind})
    if kind == "list":
        for item in value:
            note(found, f"{name}[]", item)
    elif inspect.ismethod(value) and first:
        found.update(arguments_of(name, value))
    elif kind == "object":
        for attribute in _attributes(value) - MACHINERY.get(name.replace(" ", ".").split(".")[-1], set()):
            note(found, f"{name}.{attribute}", getattr(value, attribute))


def note_json(found, name, value):
    """The same for parsed JSON, where keys count too."""
    facts = found.setdefault(name, {})
    if value is not None:
        facts["type"] = sorted({*facts.get("type", ()), _kind(value)})
    if isinstance(value, dict):
        for key, item in value.items():
            note_json(found, f"{name}.{key}", item)
    elif isinstance(value, list):
        for item in value:
            if not isinstance(item, str):  # whether there are warnings depends on the machine
                note_json(found, f"{name}[]", item)


def _kind(value):
    kinds = {bool: "boolean", int | float: "number", str: "text", abc.Mapping: "mapping"}
    kinds |= {list | tuple: "list", abc.Callable: "function"}
    plain = (word for kind, word in kinds.items() if isinstance(value, kind))
    return next(plain, "object" if _is_ours(type(value)) else type(value).__name__)


def _attributes(value):
    names = getattr(type(value), "model_fields", None) or dir(value)
    return {name for name in names if not name.startswith("_")}
