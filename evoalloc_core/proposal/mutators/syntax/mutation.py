"""Draws an operator and a site, and makes sure of the result."""

import ast
import functools
import random
from dataclasses import dataclass

from evoalloc_core.programs.blocks import UnbalancedMarkers
from evoalloc_core.programs.source import Source, parse
from evoalloc_core.proposal.mutators.syntax import operators
from evoalloc_core.proposal.mutators.syntax.operators import Context, Donor, Replacement, SyntaxOperator
from evoalloc_core.proposal.mutators.syntax.sites import Site, find_sites
from evoalloc_core.proposal.mutators.syntax.terms import Term

_OPERATORS: dict[str, tuple[SyntaxOperator, float]] = {
    "constant": (operators.tune_constant, 3),
    "operator": (operators.swap_operator, 1),
    "name": (operators.swap_name, 1),
    "grow": (operators.grow, 4),
    "prune": (operators.prune, 1),
    "crossover": (operators.cross, 1.5),
}
_ROUNDS = 3  # an operator's random draw may change nothing at a site where another draw would
_QUOTE_WIDTH = 60


@dataclass(frozen=True)
class Mutation:
    """A changed program, and what was done to it."""

    code: str
    operator: str
    description: str


def mutate(
    code: str, rng: random.Random, *, partner: str | None = None, block: int | None = None
) -> Mutation | None:
    """One random edit inside the evolve blocks; None if nothing can change or `code` does not parse.

    `partner` is a second parent for crossover. `block` confines the edit to that block, counted from 0.
    """
    if (parsed := _parsed(code)) is None:
        return None
    source, everywhere = parsed
    sites = [site for site in everywhere if block in (None, site.block)]
    context = Context(source, rng, _donors(partner) if partner and partner != code else ())
    for _ in range(_ROUNDS):
        # Sorting exponential draws is sampling by weight without replacement.
        for name in sorted(_OPERATORS, key=lambda name: rng.expovariate(_OPERATORS[name][1])):
            operator = _OPERATORS[name][0]
            for site in rng.sample(sites, len(sites)):
                if (edit := operator(site, context)) and (edited := _apply(edit, source)):
                    return Mutation(edited, name, _describe(edit, site.node, source))
    return None


@functools.lru_cache(maxsize=64)  # good parents are picked again and again
def _parsed(code: str) -> tuple[Source, tuple[Site, ...]] | None:
    if (tree := parse(code)) is None:
        return None
    try:
        source = Source(code)
        return source, find_sites(tree, source)
    except (UnbalancedMarkers, RecursionError):
        return None


def _donors(partner: str) -> list[Donor]:
    if (parsed := _parsed(partner)) is None:
        return []
    source, sites = parsed
    return [Donor(site, Term.of(site.node, source)) for site in sites if site.kind.numeric]


def _apply(edit: Replacement, source: Source) -> str | None:
    """The edited program, unless the edit changes nothing, alters a comment or breaks the syntax."""
    old = source.text(edit.span)
    if old.strip("()") == edit.text.strip("()") or _comments(old) != _comments(edit.text):
        return None
    edited = source.replace(edit.span, edit.text)
    return edited if parse(edited) else None


def _comments(text: str) -> list[str]:
    return [line.partition("#")[2] for line in text.split("\n") if "#" in line]


def _describe(edit: Replacement, node: ast.expr, source: Source) -> str:
    return f"line {node.lineno}: {_quote(source.text(edit.span))} -> {_quote(edit.text)}"


def _quote(text: str) -> str:
    line = " ".join(text.split())
    half = _QUOTE_WIDTH // 2
    return f"`{line}`" if len(line) <= _QUOTE_WIDTH + 5 else f"`{line[:half]} ... {line[-half:]}`"
