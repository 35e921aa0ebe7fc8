"""The places in a Python file where a line could report a step, and the expressions that it could report."""

import ast
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from evoalloc_core.analysis.check import flow
from evoalloc_core.programs import blocks
from evoalloc_core.programs.source import callee

MOST_EXPRESSIONS = 40
_COMPILED = re.compile(r"jit|vectorize|compile|script|kernel|tf\.function")
_ROUNDS = re.compile(r"epoch|step|iter|round|generation|valid|^while", re.IGNORECASE)
_MAPS = frozenset({"map", "starmap", "imap", "imap_unordered", "gather", "Parallel"})
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


@dataclass(frozen=True)
class Gap:
    """Where a line can be inserted."""

    file: str
    after: int
    """The number of the line above."""
    indent: str


@dataclass(frozen=True)
class Expression:
    text: str
    role: flow.Role
    fresh: bool
    """Whether each pass is sure to have written it. If not, it was set before the loop, and carries over."""
    kept: bool
    """Whether it is used after the loop, so that changing it could change the score."""
    writers: int
    """How many statements write it."""


@dataclass(frozen=True)
class StepSite:
    gap: Gap
    expressions: tuple[Expression, ...]
    skippable: bool
    """Whether a pass may go by another way, as when the program fails on a case."""


@dataclass(frozen=True)
class Repeated:
    """Code that may run once for each case or epoch: a loop, a function, or a comprehension or map."""

    file: str
    line: int
    name: str
    """`loop`, `comprehension`, `map`, or a function's name with brackets."""
    before: Gap | None = None
    after: Gap | None = None
    top: Gap | None = None
    sites: tuple[StepSite, ...] = ()
    idle: bool = False
    """Whether it calls nothing that could run the program."""
    in_rounds: bool = False
    """Whether it reads as a loop over epochs or iterations."""


class SiteFinder:
    def __init__(self, file: str, text: str, tree: ast.Module, *, evolves: bool) -> None:
        """In a file that `evolves`, only the lines outside its blocks are looked at."""
        self._file, self._lines, self._tree = file, blocks.split_lines(text), tree
        self._editable = blocks.editable(text) if evolves else []
        self._idle = set() if evolves else flow.idle_functions(tree)

    def find(self) -> Iterator[Repeated]:
        return self._in_scope(self._tree)

    def _in_scope(
        self, scope: ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef
    ) -> Iterator[Repeated]:
        for statement in flow.within(scope.body, loops=True):
            if isinstance(statement, (*flow.FUNCTIONS, ast.ClassDef)):
                if not any(_COMPILED.search(ast.unparse(each)) for each in statement.decorator_list):
                    yield from self._in_scope(statement)
                    if isinstance(statement, flow.FUNCTIONS):
                        yield self._function(statement)
            elif isinstance(statement, flow.LOOPS):
                yield self._loop(statement, scope)
            elif not flow.blocks_of(statement) and (name := _hidden_loop(statement)):
                yield Repeated(self._file, statement.lineno, name, *self._around(statement))

    def _loop(self, loop: ast.For | ast.AsyncFor | ast.While, scope: ast.AST) -> Repeated:
        given = {} if isinstance(loop, ast.While) else flow.stored(loop.target)
        names = [node for node in ast.walk(scope) if isinstance(node, ast.Name)]
        earlier = {name.id for name in names if name.lineno < loop.lineno and isinstance(name.ctx, ast.Store)}
        later = {name.id for name in names if name.lineno > _end(loop) and isinstance(name.ctx, ast.Load)}
        sites = self._sites(loop.body, given, earlier | {"self"}, later | {"self"}, ast.Continue)
        in_rounds = bool(_ROUNDS.search(self._lines[loop.lineno - 1].strip()))
        place = (self._file, loop.lineno, "loop", *self._around(loop), self._above(loop.body[0]))
        return Repeated(*place, sites, flow.is_idle(loop.body, self._idle), in_rounds)

    def _function(self, function: ast.FunctionDef | ast.AsyncFunctionDef) -> Repeated:
        body = function.body[bool(ast.get_docstring(function)) :]
        given = dict[str, flow.Role]((argument.arg, "plain") for argument in function.args.args)
        returns = [each for each in flow.within(body, loops=True) if isinstance(each, ast.Return)]
        later = {node.id for each in returns for node in ast.walk(each) if isinstance(node, ast.Name)}
        sites = self._sites(body, given, {"self"}, later | {"self"}, ast.Return) if body else ()
        top, in_rounds = self._above(body[0]) if body else None, bool(_ROUNDS.search(function.name))
        place = (self._file, function.lineno, f"{function.name}()", None, None, top)
        return Repeated(*place, sites, flow.is_idle(body, self._idle), in_rounds)

    def _sites(
        self,
        body: list[ast.stmt],
        given: dict[str, flow.Role],
        earlier: set[str],
        later: set[str],
        leave: type[ast.stmt],
    ) -> tuple[StepSite, ...]:
        """`earlier` and `later` are the names set before and used after. `leave` ends a pass early."""
        inside = list(flow.within(body, loops=True))
        written = [pair for statement in inside for pair in flow.writes(statement).items()]
        roles, writers = given | dict(written), Counter(text for text, _ in written)
        for text in (text for text, role in written if role == "total"):
            roles[text] = (
                "plain" if (text, "plain") in written else "total"
            )  # it may start afresh in each pass
        exits = [each for each in flow.within(body, loops=leave is ast.Return) if isinstance(each, leave)]
        sites = []
        for block, sure in _blocks(body, set(given)):
            jumps = isinstance(block[-1], flow.JUMPS)
            gap = self._above(block[-1]) if jumps else self._below(block[-1])
            carried = {t for t, role in roles.items() if role in ("total", "plain") and _root(t) in earlier}
            expressions = [
                Expression(text, role, text in sure, _root(text) in later, writers[text])
                for text, role in roles.items()
                if text in sure or text in carried
            ]
            if gap and expressions and not isinstance(block[-1], ast.Raise | ast.Break):
                skippable = block is not body or any(each is not block[-1] for each in exits)
                sites.append(StepSite(gap, tuple(expressions[-MOST_EXPRESSIONS:]), skippable))
        return tuple(sites)

    def _around(self, statement: ast.stmt) -> tuple[Gap | None, Gap | None]:
        return self._above(statement), self._below(statement)

    def _above(self, statement: ast.stmt) -> Gap | None:
        return self._gap(statement, first_line(statement) - 1)

    def _below(self, statement: ast.stmt) -> Gap | None:
        return self._gap(statement, _end(statement))

    def _gap(self, statement: ast.stmt, after: int) -> Gap | None:
        """There is none beside a statement that does not begin its line, or in an evolve block."""
        line = self._lines[statement.lineno - 1]
        indent = line[: statement.col_offset]
        evolves = any(block.start <= after <= block.stop for block in self._editable)
        unfit = indent.strip() or re.match(r"\s*elif\b", line) or evolves
        return None if unfit else Gap(self._file, after, indent)


def first_line(statement: ast.stmt) -> int:
    return min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))


def _blocks(body: list[ast.stmt], sure: set[str]) -> Iterator[tuple[list[ast.stmt], set[str]]]:
    """This block and those inside it, each with what is sure to be written at its end."""
    yield body, sure | flow.surely_written(body)
    for index, statement in enumerate(body):
        if not isinstance(statement, (*flow.LOOPS, *flow.FUNCTIONS, ast.ClassDef)):
            for block in flow.blocks_of(statement):
                yield from _blocks(block, sure | flow.surely_written(body[:index]))


def _hidden_loop(statement: ast.stmt) -> str:
    parts = list(ast.walk(statement))
    if any(callee(part) in _MAPS for part in parts):
        return "map"
    return "" if flow.is_idle([p for p in parts if isinstance(p, _COMPREHENSIONS)], ()) else "comprehension"


def _end(statement: ast.stmt) -> int:
    return statement.end_lineno or statement.lineno


def _root(text: str) -> str:
    return re.split(r"\W", text, maxsplit=1)[0]
