"""Rewrites: the whole program or some of its blocks, written out anew. Never into the wrong block."""

import itertools
from collections.abc import Iterator, Sequence

from evoalloc_core.programs import blocks
from evoalloc_core.programs.lines import indents, norm, norms, occurrences, shift, text_of
from evoalloc_core.programs.markers import Layout, is_marker, mark
from evoalloc_core.programs.outline import definitions, is_elision, names
from evoalloc_core.programs.replies import Parts, Snippet, UnusableReply

_NOT_CODE = frozenset(
    {"bash", "sh", "shell", "console", "text", "txt", "plaintext", "output", "json", "math"}
)


def apply_rewrite(code: str, reply: Parts) -> list[str]:
    """The text of each block after the rewrite."""
    program = Layout.of(code)
    written: dict[int, list[str]] = {}
    for snippet in _answers(reply, program):
        for block, body in _placed(snippet, program):
            if _stripped(body) == _stripped(program.bodies[block]):
                continue  # quoted, as in "before" and "after"
            if _stripped(written.setdefault(block, body)) != _stripped(body):
                raise UnusableReply("the reply holds several versions of the code; give exactly one")
    return [text_of(written[at]) if at in written else old for at, old in enumerate(blocks.bodies(code))]


def _stripped(lines: Sequence[str]) -> list[str]:
    return [line.rstrip() for line in lines if line.strip()]


def _answers(reply: Parts, program: Layout) -> list[Sequence[str]]:
    """The snippets that are the answer, as opposed to examples, commands and output."""
    snippets = [each for each in reply.snippets if norms(each.lines)] or _unfenced(reply, program)
    if any(
        each.language in ("diff", "patch") or each.lines[0].startswith(("--- ", "@@ ")) for each in snippets
    ):
        raise UnusableReply(
            "a unified diff cannot be applied; use SEARCH/REPLACE hunks or write the code out"
        )
    if marked := [each.lines for each in snippets if any(map(is_marker, each.lines))]:
        return list(marked)
    if not snippets:
        raise UnusableReply("the reply holds neither SEARCH/REPLACE hunks nor fenced code")
    snippets = [each for each in snippets if each.language not in _NOT_CODE] or snippets
    defined = [definitions(body) for body in program.bodies]
    related = [each for each in snippets if any(definitions(each.lines) & known for known in defined)]
    if not related and all(defined):
        raise UnusableReply(f"the code defines none of {', '.join(sorted(set().union(*defined))[:8])}")
    return [each.lines for each in related or snippets]


def _unfenced(reply: Parts, program: Layout) -> list[Snippet]:
    """Code with no fence is told from prose by its markers, or by a first line of the program's."""
    lines = reply.unlabelled
    known = {line for part in (*program.around, *program.bodies) for line in norms(part)}
    if known.intersection(norms(lines)[:1]):
        return [Snippet(lines)]
    markers = [at for at, line in enumerate(lines) if is_marker(line)]
    return [Snippet(lines[markers[0] : markers[-1] + 1])] if len(markers) > 1 else []


def _placed(lines: Sequence[str], program: Layout) -> Iterator[tuple[int, list[str]]]:
    """Each body in a snippet, with the number of the block that it replaces."""
    if not program.labels:
        yield 0, [line for line in lines if not is_marker(line)]
        return
    rewrite = mark(lines, program)
    _check_frozen(rewrite, program)
    for at, body in enumerate(rewrite.bodies):
        block = _identify(at, rewrite, program)
        alone = not norms(rewrite.around[at])
        yield block, _indented_like(program.bodies[block], body) if alone else body


def _check_frozen(rewrite: Layout, program: Layout) -> None:
    """Frozen text may be left out, but what is quoted of it must be as it was."""
    frozen = norms([line for part in program.around for line in part])

    def is_gap(line: str) -> bool:
        return (is_elision(line) or line.strip() in ("...", "[...]")) and norm(line) not in frozen

    for part in rewrite.around:
        for gap, lines in itertools.groupby(part, is_gap):
            if not gap and (run := norms(list(lines))) and not occurrences(run, frozen):
                raise UnusableReply("the rewrite changes frozen code, outside the evolve blocks")


def _identify(at: int, rewrite: Layout, program: Layout) -> int:
    """The one block that every clue about the body points to."""
    every = range(len(program.bodies))
    before, after = norms(rewrite.around[at])[-1:], norms(rewrite.around[at + 1])[:1]
    label, defined = rewrite.labels[at], names(rewrite.bodies[at])
    known = [names(body) for body in program.bodies]
    clues = [
        {block for block in every if label and program.labels[block] == label},
        {block for block in every if before and norms(program.around[block])[-1:] == before},
        {block for block in every if after and norms(program.around[block + 1])[:1] == after},
    ]
    possible = set(every).intersection(*filter(None, clues))
    if len(possible) > 1:
        kept = {block for block in possible if known[block] and known[block] <= defined}
        possible = kept or possible
    if len(rewrite.bodies) == len(program.bodies) and at in possible:
        return at
    # A body that also defines what another block does is two blocks run together.
    added = defined.difference(*(known[block] for block in possible))
    if len(possible) != 1 or any(added & theirs for theirs in known):
        raise UnusableReply(
            f"it is unclear which block is meant; give all {len(every)}, with their markers, in order"
        )
    return possible.pop()


def _indented_like(old: list[str], new: list[str]) -> list[str]:
    """A block that is shown on its own often loses its margin."""
    was, now = indents(old), indents(new)
    if not was or not now or was[0] == now[0]:
        return new
    return shift(new, min(now, key=len), min(was, key=len)) or new
