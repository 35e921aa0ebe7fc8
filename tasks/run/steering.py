"""Checking a hint or a program, and posting it to a run that another process may have open.

Each function gives a sentence that says when the request will take effect.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path

from filelock import FileLock

from evoalloc_core.base.errors import BadInput
from evoalloc_core.base.text import number
from evoalloc_core.problems.problem import Problem
from evoalloc_core.records.tables import Candidate, Steering
from evoalloc_core.screening.screen import Screen
from evoalloc_core.screening.submission import Submission
from evoalloc_core.search.additions import added_candidate, matching_seed
from evoalloc_core.search.steering import MAX_HINTS, hints_in_force
from evoalloc_core.settings.files import decode
from evoalloc_core.settings.run import Settings
from storage.inbox import Inbox
from storage.query import select
from storage.steering import read_steering
from storage.store import Store
from tasks.run.state import Definition, stored_state

_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_REFUSALS = {
    "syntax": "Correct it, and add it again.",
    "too_large": "Shorten it, or resume the run with a higher screen.max_characters.",
}


def hint(store: Store, run_id: str, text: str, *, replace: bool = False) -> str:
    """With `replace`, earlier hints are withdrawn, and `text` may be empty."""
    text = text.strip()
    if not text and not replace:
        raise BadInput("The hint is empty. Give the text that the proposers are to read.")
    if _NOT_TEXT.search(text):
        raise BadInput("The hint holds bytes that are not text. Type it again, in UTF-8.")
    with _posting(store, run_id) as (inbox, settings):
        kept = () if replace else hints_in_force(read_steering(store, run_id))
        if text in kept:
            return f"Run {run_id} has that hint already."
        if (size := sum(map(len, (*kept, text)))) > MAX_HINTS:
            raise BadInput(
                f"The hints would have {size:,} characters in all, and the limit is {MAX_HINTS:,}. "
                f"Shorten this one{', or have it replace the earlier ones' * bool(kept)}."
            )
        inbox.post("hint", text, replaces=replace)
    when = _when(store, run_id)
    if not text:
        return f"The hints are withdrawn {when}"
    if not (settings.proposers or settings.mutator):
        return "The hint is kept, but the built-in mutator reads none. It applies once the run has a --model."
    return f"The hint {'replaces the earlier ones' if replace else 'reaches the proposers'} {when}"


def add(store: Store, run_id: str, program: Path | str) -> str:
    """`program` is the path of a file or a folder, or else the text itself."""
    with _posting(store, run_id) as (inbox, settings):
        problem = Definition.load(store.run_folder(run_id)).problem
        if isinstance(program, Path):
            submission = Submission.read(program.expanduser(), problem.files)
        else:
            text = decode(program.encode(errors="surrogatepass"), Path("The program"))
            submission = Submission.of(text, problem.files, "the given text")
        best = select(store, "SELECT code FROM runs JOIN candidates ON candidate_id = best_id", run_id=run_id)
        code = submission.program(
            problem.files, best.rows[0][0] if best.rows else problem.seeds[0], problem.seeds
        )
        _require_new_and_fit(store, run_id, problem, settings, submission.source, code)
        inbox.post("add", _NOT_TEXT.sub("?", submission.source), code=code)
    rest = " Its other files are those of the best program." * (len(submission.texts) < len(problem.files))
    result = f"{store.command('show', run_id)} will give its result."
    return f"The program passes the screen.{rest} It is evaluated in full {_when(store, run_id)} {result}"


@contextmanager
def _posting(store: Store, run_id: str) -> Iterator[tuple[Inbox, Settings]]:
    """One at a time, so that each request is checked against all earlier ones."""
    store.require(run_id)
    settings, folder = stored_state(store, run_id).settings, store.run_folder(run_id)
    if settings.comparison:
        raise BadInput(
            f"Run {run_id} is part of the comparison {settings.comparison}, which a hint or a program would "
            f"make unfair. To steer from its best programs, start a new run with --seed-from {run_id}."
        )
    with store.usable("write to"), FileLock(folder / "inbox.lock"):
        yield Inbox(folder), settings


def _require_new_and_fit(
    store: Store, run_id: str, problem: Problem, settings: Settings, source: str, code: str
) -> None:
    """The run screens it again, as more may have been proposed by then."""
    columns = ", ".join(f"c.{field.name}" for field in fields(Candidate))
    sql = f"SELECT score, outcome, {columns} FROM candidates c JOIN episodes USING (candidate_id)"
    rows = select(store, f"{sql} ORDER BY c.generation, c.slot", run_id=run_id).records()
    results = {row["candidate_id"]: (row.pop("score"), row.pop("outcome")) for row in rows}
    screen = Screen(problem.program, [Candidate(**row) for row in rows], problem.companions, settings.screen)
    waiting = [request for request in read_steering(store, run_id) if _is_waiting_program(request)]
    for slot, text in enumerate([*(request.code or "" for request in waiting), code]):
        candidate = added_candidate(-1, slot, text, source)
        verdict = screen.check(
            candidate, matching_seed(problem.seeds, text), lambda name: results.get(name) == (None, None)
        )
    if verdict.screen == "passed":
        return
    why, way_out = verdict.screen_detail, _REFUSALS.get(verdict.screen, "Change it, and add it again.")
    if verdict.screen in ("duplicate", "near_duplicate"):
        if (result := results.get(screen.latest(why.split()[-1]))) is None:
            why = "it repeats one that is added already, and waits for its evaluation"
        else:
            why += ", which failed" if result[0] is None else f", which scores {number(result[0])}"
    raise BadInput(f"The program from {source} is not added: {why}. {way_out}")


def _is_waiting_program(request: Steering) -> bool:
    return request.kind == "add" and request.generation is None


def _when(store: Store, run_id: str) -> str:
    if store.is_running(run_id) and not Inbox(store.run_folder(run_id)).has_pause():
        return "in the next generation."
    resume = store.command("resume", run_id)
    if select(store, "FROM runs WHERE status = 'completed'", run_id=run_id).rows:
        return f"when the run goes on. It has ended: {resume} continues it, with a higher limit if need be."
    return f"when the run goes on. It is stopped: {resume} continues it."
