"""What `evoalloc best` gives: a program, its patch, or what was written to the problem's files."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import typer

from evoalloc.terminal.json_output import print_json
from evoalloc_core.base.text import count, number, plain
from evoalloc_core.programs import bundle
from storage.programs import ScoredProgram
from storage.store import Store

if TYPE_CHECKING:
    from tasks.run.applying import Applied
    from tasks.run.changes import Changes

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def take_out(store: Store, program: ScoredProgram, *, diff: bool, apply: bool, as_json: bool) -> None:
    """Remarks go to stderr, so that a pipe gets the program or the patch alone."""
    code = bundle.for_reading(program.code)
    answer: dict[str, Any] = vars(program) | {"code": code}
    if diff or apply:
        answer |= _change(store, program, diff=diff, apply=apply, quiet=as_json)
    elif not as_json:
        _print(code.encode())
    if as_json:
        print_json(answer)


def _change(store: Store, program: ScoredProgram, *, diff: bool, apply: bool, quiet: bool) -> dict[str, Any]:
    from tasks.run import applying  # slow to import, and printing a program needs none of it
    from tasks.run.changes import changes_of

    changes = changes_of(store, program)
    answer: dict[str, Any] = {"folder": str(changes.problem.folder), "changed": changes.changed}
    if apply:
        applied = applying.apply(store, changes)
        answer["written"] = applied.written
        if not quiet:
            print(plain("\n".join(_outcome(changes, applied))), file=sys.stderr if diff else sys.stdout)
    if diff:
        answer["diff"], patch = None, changes.diff()
        with suppress(UnicodeDecodeError):  # JSON cannot hold the patch of a file in UTF-16
            answer["diff"] = patch.decode()
        if not quiet:
            _print(patch, colours=_COLOURS)
    for remark in _remarks(store, changes, applied=apply):
        print(plain(remark), file=sys.stderr)
    return answer


def _outcome(changes: "Changes", applied: "Applied") -> Iterator[str]:
    program, folder = changes.program, changes.problem.folder
    score = "no score" if program.score is None else f"score {number(program.score)}"
    which = f"{program.candidate_id} ({score})"
    if applied.written:
        instead = f", in place of {applied.replaced}" if applied.replaced else ""
        yield f"Wrote {which} to {count(len(applied.written), 'file')} in {folder}{instead}:"
        yield from (f"  {name}" for name in applied.written)
    elif changes.changed:
        yield f"Nothing to write: the files in {folder} hold {which} already."
    else:
        yield f"Nothing to write: {which} is the seed."


def _remarks(store: Store, changes: "Changes", *, applied: bool) -> Iterator[str]:
    program = changes.program
    if not applied and not changes.changed:
        yield f"The patch is empty: {program.candidate_id} is the seed."
    if not applied and (linked := changes.linked_outside):
        yield f"Git will not follow the link to {', '.join(linked)}, out of the folder. --apply does."
    if store.is_running(program.run_id):
        yield f"Run {program.run_id} is still going, and may find a better program."


def _print(data: bytes, colours: dict[str, str] | None = None) -> None:
    """A file or a pipe gets it byte for byte, whatever the locale. A terminal gets no control character."""
    if not sys.stdout.isatty():
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
    elif data:
        for line in plain(data.decode(errors="backslashreplace")).removesuffix("\n").split("\n"):
            colour = (colours or {}).get(line[:1])
            print(typer.style(line, colour) if colour else line)
