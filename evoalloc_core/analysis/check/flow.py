"""What the statements of a loop's body write, and which of that is sure to be written in every pass."""

import ast
import re
from collections.abc import Container, Iterator, Sequence
from typing import Literal

from evoalloc_core.programs.source import callee

Role = Literal["item", "total", "term", "test", "plain"]
"""An item of a collection, a running total, what is added to one, an `if`'s condition, or anything else."""

LOOPS = (ast.For, ast.AsyncFor, ast.While)
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
JUMPS = (ast.Continue, ast.Break, ast.Return, ast.Raise)
_BUILT_INS = re.compile(
    "abs|all|any|bool|enumerate|float|int|isinstance|len|list|max|min|range|round|set|sorted|str|sum|tuple|zip"
)
_METHODS = re.compile(
    r"(math|np|numpy)(\.linalg)?\.\w+|.+\.(argmax|item|items|keys|lower|mean|startswith|strip|sum|upper|values)"
)
_BOOKKEEPING = re.compile(
    r".+\.(append|debug|extend|format|info|join|warning|write)|(itertools|statistics)\.\w+"
    r"|\w+Error|Decimal|Fraction|dict|hasattr|print|repr|type"
)


def is_pure(node: ast.AST) -> bool:
    """Whether an expression can be evaluated once more, at little cost and with no effect."""
    return not any(
        isinstance(part, ast.Await | ast.Yield | ast.YieldFrom | ast.NamedExpr | ast.Starred)
        or (isinstance(part, ast.Call) and not _is_pure_call(part))
        for part in ast.walk(node)
    )


def is_idle(body: Sequence[ast.AST], helpers: Container[str]) -> bool:
    """Whether these statements only do arithmetic, keep books and call `helpers`, and so run no program."""
    calls = (part for statement in body for part in ast.walk(statement) if isinstance(part, ast.Call))
    called = (call.args[0] if callee(call) == "map" and call.args else call.func for call in calls)
    names = map(ast.unparse, called)
    known = (_BUILT_INS, _METHODS, _BOOKKEEPING)
    return all(name in helpers or any(pattern.fullmatch(name) for pattern in known) for name in names)


def idle_functions(tree: ast.Module) -> set[str]:
    """The names of a module's functions that run no program, even through each other."""
    functions = {each.name: each.body for each in tree.body if isinstance(each, FUNCTIONS)}
    idle = set(functions)
    while busy := {name for name in idle if not is_idle(functions[name], idle)}:
        idle -= busy
    return idle


def blocks_of(statement: ast.stmt) -> list[list[ast.stmt]]:
    """The lists of statements directly inside one."""
    branches = [*getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]
    own = (getattr(statement, name, []) for name in ("body", "orelse", "finalbody"))
    return [block for block in (*own, *(branch.body for branch in branches)) if block]


def within(body: Sequence[ast.stmt], *, loops: bool) -> Iterator[ast.stmt]:
    """The statements at any depth, less those of inner functions and, without `loops`, of inner loops."""
    for statement in body:
        yield statement
        if not isinstance(statement, (*FUNCTIONS, ast.ClassDef, *(() if loops else LOOPS))):
            for block in blocks_of(statement):
                yield from within(block, loops=loops)


def writes(statement: ast.stmt) -> dict[str, Role]:
    """Expressions for the values that the statement itself, and none inside it, stores or goes by."""
    match statement:
        case ast.AugAssign(target=target, value=value) if is_pure(target):
            return _term(value) | {ast.unparse(target): "total"}
        case ast.Assign(
            targets=[ast.Name(id=name)], value=ast.BinOp(left=ast.Name(id=left), right=right)
        ) if left == name:
            return _term(right) | {name: "total"}
        case ast.Assign(targets=targets):
            return {text: role for target in targets for text, role in stored(target).items()}
        case ast.AnnAssign(target=target, value=ast.expr()):
            return stored(target)
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=owner, attr="append"))) if is_pure(owner):
            return {f"{ast.unparse(owner)}[-1]": "item"}
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=owner, attr="update" | "add" | "record"))):
            return {ast.unparse(owner): "plain"} if is_pure(owner) else {}
        case ast.If(test=test) if is_pure(test):
            return {
                ast.unparse(test) if isinstance(test, ast.Compare) else f"bool({ast.unparse(test)})": "test"
            }
        case ast.Return(value=ast.expr() as value):
            return {ast.unparse(part): "item" for part in _returned(value) if is_pure(part)}
    return {}


def stored(target: ast.expr) -> dict[str, Role]:
    """Expressions for what an assignment to this target stores."""
    if isinstance(target, ast.Tuple | ast.List):
        return {text: role for part in target.elts for text, role in stored(part).items()}
    varies = isinstance(target, ast.Subscript) and not all(
        isinstance(part.slice, ast.Constant) for part in ast.walk(target) if isinstance(part, ast.Subscript)
    )
    return {ast.unparse(target): "item" if varies else "plain"} if is_pure(target) else {}


def surely_written(body: Sequence[ast.stmt]) -> set[str]:
    """What has been written whenever the end of these statements is reached."""
    sure = set[str]()
    for statement in body:
        sure |= writes(statement).keys()
        if isinstance(statement, ast.If):
            sure |= _in_each([statement.body, statement.orelse])
        elif isinstance(statement, ast.Try):
            ways = [statement.body + statement.orelse, *(handler.body for handler in statement.handlers)]
            sure |= _in_each(ways) | surely_written(statement.finalbody)
        elif isinstance(statement, ast.With | ast.AsyncWith):
            sure |= surely_written(statement.body)
    return sure


def _is_pure_call(call: ast.Call) -> bool:
    name = ast.unparse(call.func)
    looks_up = name.endswith(".get") and any(isinstance(key, ast.Constant) for key in call.args[:1])
    return looks_up or bool(_BUILT_INS.fullmatch(name) or _METHODS.fullmatch(name))


def _in_each(branches: Sequence[Sequence[ast.stmt]]) -> set[str]:
    through = [
        surely_written(branch) for branch in branches if not (branch and isinstance(branch[-1], JUMPS))
    ]
    return set.intersection(*through) if through else set()


def _term(value: ast.expr) -> dict[str, Role]:
    return {ast.unparse(value): "term"} if is_pure(value) and not isinstance(value, ast.Constant) else {}


def _returned(value: ast.expr) -> Iterator[ast.expr]:
    match value:
        case ast.Tuple(elts=parts) | ast.Dict(values=parts):
            yield from (inner for part in parts for inner in _returned(part))
        case ast.Call() if not is_pure(value) and callee(value)[:1].isupper():  # a result class
            yield from (*value.args, *(keyword.value for keyword in value.keywords))
        case ast.Constant() | ast.JoinedStr():
            pass
        case _:
            yield value
