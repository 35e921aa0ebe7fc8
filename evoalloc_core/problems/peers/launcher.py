"""The settings in a ShinkaEvolve launch script, read from its syntax tree."""

import ast
import textwrap
from contextlib import suppress
from pathlib import Path
from typing import Any

from evoalloc_core.base.errors import BadInput
from evoalloc_core.programs.source import callee
from evoalloc_core.settings.files import MAX_BYTES, read_text

_SECTIONS = {"EvolutionConfig": "evo_config", "DatabaseConfig": "db_config", "JobConfig": "job_config"}
_DESCRIPTION = "evo_config.task_sys_msg"


class _Computed(Exception):
    """Only running the script would give this value."""


def read_launcher(path: Path) -> tuple[dict[str, Any], list[str]]:
    """The values that the script spells out, by dotted key, and the keys of those that it computes."""
    try:
        tree = ast.parse(read_text(path))
    except (SyntaxError, RecursionError) as error:
        raise BadInput(f"{path} is not valid Python: {error}. Correct it there.") from None
    names: dict[str, Any] = {}
    values: dict[str, Any] = {}
    computed = []
    statements = [node for node in ast.walk(tree) if isinstance(node, ast.Assign | ast.AnnAssign | ast.Call)]
    for node in sorted(statements, key=lambda node: node.lineno):
        for key, expression in _settings_in(node):
            try:
                values[key] = _value(expression, names)
            except _Computed:
                computed.append(key)
        for target in _targets(node):
            if isinstance(target, ast.Name):
                _bind(target.id, getattr(node, "value", None), names)
    return values, [key for key in computed if key not in values]


def _targets(node: ast.AST) -> list[ast.expr]:
    if isinstance(node, ast.AnnAssign):
        return [node.target]
    return node.targets if isinstance(node, ast.Assign) else []


def _bind(name: str, expression: ast.expr | None, names: dict[str, Any]) -> None:
    try:
        names[name] = _value(expression, names)
    except _Computed:
        names.pop(name, None)


def _settings_in(node: ast.Assign | ast.AnnAssign | ast.Call) -> list[tuple[str, ast.expr | None]]:
    if isinstance(node, ast.Call):
        called = callee(node)
        section = next((section for kind, section in _SECTIONS.items() if called.endswith(kind)), None)
        return [(f"{section}.{word.arg}", word.value) for word in node.keywords if section and word.arg]
    # A script that loads its YAML often adds the description: config["evo_config"]["task_sys_msg"] = ...
    described = any(
        ast.unparse(target).endswith(("['task_sys_msg']", ".task_sys_msg")) for target in _targets(node)
    )
    return [(_DESCRIPTION, node.value)] if described else []


def _value(node: ast.expr | None, names: dict[str, Any]) -> Any:
    match node:
        case ast.Name(id=name) if name in names:
            return names[name]
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_value(item, names) for item in items]
        case ast.Dict(keys=keys, values=items):
            return {str(_value(k, names)): _value(v, names) for k, v in zip(keys, items, strict=True)}
        case ast.Call(func=ast.Name(id="dict"), args=[], keywords=words) if all(word.arg for word in words):
            return {word.arg: _value(word.value, names) for word in words}
        case ast.JoinedStr() | ast.FormattedValue() | ast.BinOp() | ast.Call():
            return _text(node, names)
    with suppress(ValueError, TypeError):
        return ast.literal_eval(node or "None")
    raise _Computed


def _text(node: ast.expr, names: dict[str, Any]) -> str:
    match node:
        case ast.JoinedStr(values=parts):
            pieces = [_value(part, names) for part in parts]
        case ast.FormattedValue(value=inner, format_spec=None, conversion=-1):
            pieces = [str(_value(inner, names))]
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            pieces = [_value(left, names), _value(right, names)]
        case ast.Call(func=ast.Attribute(value=inner, attr="strip"), args=[]):
            pieces = [str(_value(inner, names)).strip()]
        case ast.Call(args=[inner]) if callee(node) == "dedent":
            pieces = [textwrap.dedent(str(_value(inner, names)))]
        case _:
            raise _Computed
    if not all(isinstance(piece, str) for piece in pieces) or sum(map(len, pieces)) > MAX_BYTES:
        raise _Computed
    return "".join(pieces)
