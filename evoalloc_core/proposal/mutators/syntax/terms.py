"""Expressions as text with its precedence, so that edits carry only the parentheses they need."""

import ast
from dataclasses import dataclass
from enum import IntEnum

from evoalloc_core.programs.source import Source


class Binding(IntEnum):
    """How tightly an expression holds together."""

    LOOSE = 0
    SUM = 1
    PRODUCT = 2
    SIGN = 3
    POWER = 4
    ATOM = 5


SYMBOLS: dict[type[ast.AST], str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.And: "and",
    ast.Or: "or",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
}
_BINDINGS = {
    **dict.fromkeys(["+", "-"], Binding.SUM),
    **dict.fromkeys(["*", "/", "//", "%"], Binding.PRODUCT),
    "**": Binding.POWER,
}


@dataclass(frozen=True)
class Term:
    """The text of an expression. Arithmetic on terms writes a longer one."""

    text: str
    binding: Binding = Binding.ATOM

    @classmethod
    def of(cls, node: ast.expr, source: Source) -> "Term":
        """A node, as its author wrote it."""
        text = source.text(source.span(node))
        # A line break may have relied on brackets that the text is about to leave.
        return cls(f"({text})") if "\n" in text else cls(text, _binding(node))

    @classmethod
    def number(cls, value: float) -> "Term":
        """A literal."""
        text = repr(value)
        return cls(text, Binding.SIGN if text.startswith("-") else Binding.ATOM)

    @classmethod
    def call(cls, function: str, *arguments: "Term") -> "Term":
        """A call."""
        return cls(f"{function}({', '.join(argument.within(Binding.SUM) for argument in arguments)})")

    def within(self, needed: Binding) -> str:
        """The text, in parentheses if it binds less tightly than `needed`."""
        return self.text if self.binding >= needed else f"({self.text})"

    def __add__(self, other: "Term") -> "Term":
        return self._join("+", other)

    def __sub__(self, other: "Term") -> "Term":
        return self._join("-", other)

    def __mul__(self, other: "Term") -> "Term":
        return self._join("*", other)

    def __truediv__(self, other: "Term") -> "Term":
        return self._join("/", other)

    def __pow__(self, other: "Term") -> "Term":
        return self._join("**", other)

    def __neg__(self) -> "Term":
        return Term(f"-{self.within(Binding.POWER)}", Binding.SIGN)

    def _join(self, symbol: str, other: "Term") -> "Term":
        left, right = _sides(symbol)
        return Term(f"{self.within(left)} {symbol} {other.within(right)}", _BINDINGS[symbol])


def needed_by(parent: ast.AST, child: ast.expr) -> Binding:
    """How tightly a replacement for `child` must bind to take its place."""
    match parent:
        case ast.BinOp() if symbol := SYMBOLS.get(type(parent.op)):
            return _sides(symbol)[child is parent.right]
        case ast.BinOp() | ast.UnaryOp():
            return Binding.POWER
        case ast.Attribute() | ast.Await() | ast.Starred():
            return Binding.ATOM
    return Binding.SUM


def _sides(symbol: str) -> tuple[Binding, Binding]:
    binding = _BINDINGS[symbol]
    return (Binding.ATOM, Binding.SIGN) if binding is Binding.POWER else (binding, Binding(binding + 1))


def _binding(node: ast.expr) -> Binding:
    match node:
        case ast.BinOp():
            return _BINDINGS.get(SYMBOLS.get(type(node.op), ""), Binding.LOOSE)
        case ast.UnaryOp(op=ast.USub() | ast.UAdd()):
            return Binding.SIGN
        case ast.Name() | ast.Constant() | ast.Call() | ast.Attribute() | ast.Subscript():
            return Binding.ATOM
    return Binding.LOOSE
