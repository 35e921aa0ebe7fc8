"""The one loader of YAML, for our files, other tools' configs and the values of `--set`."""

import re
from pathlib import PurePosixPath
from typing import Any

import yaml

MAX_REPEATED = 1_000_000
MAX_DEPTH = 100


class YamlError(Exception):
    """Names the cause and the way out, for the user."""

    def __init__(self, message: str, mark: Any = None) -> None:
        super().__init__(message)
        self.line: int | None = mark.line + 1 if mark else None


class YamlTooLarge(YamlError):
    """It is YAML, but past a limit."""


class _YamlLoader(yaml.SafeLoader):
    """Refuses a key that is given twice, where YAML would keep the last, and aliases that repeat too much."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._size = self._repeated = self._depth = 0
        self._sizes: dict[yaml.Node, int] = {}
        """Of each finished node, in values and characters, were its aliases written out."""

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        event, before = self.peek_event(), self._size  # type: ignore[no-untyped-call]
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise YamlTooLarge(f"it is nested over {MAX_DEPTH} levels deep. Flatten it.", event.start_mark)
        node = super().compose_node(parent, index)
        self._depth -= 1
        if not isinstance(event, yaml.AliasEvent):
            self._size += 1 + len(getattr(event, "value", ""))
            self._sizes[node] = self._size - before
        elif node not in self._sizes:
            raise YamlTooLarge(f"*{event.anchor} is a part of itself. Write the value out.", event.start_mark)
        else:
            self._size += self._sizes[node]
            self._repeated += self._sizes[node]
            if self._repeated > MAX_REPEATED:
                cause = f"its aliases repeat over {MAX_REPEATED:,} values and characters. Use fewer."
                raise YamlTooLarge(cause, event.start_mark)
        return node

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(None, None, f"`{key.value}` is set twice", key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def _decimal(loader: yaml.SafeLoader, node: yaml.ScalarNode) -> object:
    """YAML 1.1 reads 030 as 24, and 1:30 as 90. The first is 30 here, and the second stays text."""
    if ":" in node.value:
        return node.value
    if node.tag.endswith("float"):
        return loader.construct_yaml_float(node)
    return int(node.value) if node.value.lstrip("+-").isdigit() else loader.construct_yaml_int(node)


def _dumped(loader: yaml.SafeLoader, kind: str, node: Any) -> object:
    """A tuple, a path or a dataclass, in a config that a peer saved with `yaml.dump`, as plain data."""
    if kind == "tuple":
        return loader.construct_sequence(node, deep=True)
    if kind.startswith("object/apply:pathlib."):
        return str(PurePosixPath(*loader.construct_sequence(node)))
    if kind.startswith("object:") and isinstance(node, yaml.MappingNode):
        return loader.construct_mapping(node, deep=True)
    return loader.construct_undefined(node)


_YamlLoader.add_multi_constructor("tag:yaml.org,2002:python/", _dumped)
_YamlLoader.add_constructor("tag:yaml.org,2002:int", _decimal)
_YamlLoader.add_constructor("tag:yaml.org,2002:float", _decimal)


def _way_out(error: yaml.MarkedYAMLError) -> str:
    if "'\\t'" in str(error.problem):
        return "YAML takes no tab there, so type spaces."
    if error.context == "while scanning an alias" or re.search(r"tag '!|expected '!'", str(error.problem)):
        return "Correct the YAML there: a value that starts with * or !, as a pattern may, needs quotes."
    return "Correct the YAML there."


def parse_yaml(text: str) -> Any:
    """Nothing in it is executed. Raises `YamlError`."""
    try:
        return yaml.load(text, _YamlLoader)
    except yaml.MarkedYAMLError as error:
        raise YamlError(f"{error.problem}. {_way_out(error)}", error.problem_mark) from None
    # PyYAML lets all of these through, from a value that does not fit its tag or is no date.
    except (yaml.YAMLError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise YamlError(f"a value cannot be read ({error}). Correct it, or put it in quotes.") from None
