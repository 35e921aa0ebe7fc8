"""Writing a program to the problem's own files: all of it, or nothing."""

import os
import shlex
import shutil
import uuid
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from evoalloc_core.base.errors import BadInput
from evoalloc_core.base.text import first_few
from evoalloc_core.problems.prepare import BUILT_IN
from evoalloc_core.problems.problem import Problem
from evoalloc_core.programs import bundle
from evoalloc_core.settings.files import decode
from storage.programs import program_with
from storage.store import Store
from tasks.run.changes import Changes, changes_of
from tasks.run.state import DEFINITION, SNAPSHOT


@dataclass(frozen=True)
class Applied:
    written: list[str]
    replaced: str | None = None
    """The candidate of the same run that the files held, unless that was the seed."""


def apply(store: Store, changes: Changes) -> Applied:
    """Nothing is overwritten that the run cannot give back: only its seed, or another of its programs."""
    _require_folder(store, changes)
    folder, replaced = changes.problem.folder, None
    now = {name: _read(folder / name) for name in changes.after}
    edited = [name for name, data in now.items() if data not in (changes.before[name], changes.after[name])]
    if edited and not (replaced := _program_in(store, changes, now)):
        raise _refusal(store, changes, {name: now[name] for name in edited})
    written = [name for name, data in changes.after.items() if data != now[name]]
    _write({folder / name: changes.after[name] for name in written})
    return Applied(written, replaced)


def has_own_files(problem: Problem) -> bool:
    """Whether `apply` has a folder of the user's to write to."""
    return problem.folder.is_dir() and not is_built_in(problem) and not _is_a_runs_copy(problem)


def is_built_in(problem: Problem) -> bool:
    return problem.folder.parts[-4:-1] == BUILT_IN.parts[-3:]  # the run may be from another installation


def _is_a_runs_copy(problem: Problem) -> bool:
    return problem.folder.name == SNAPSHOT and (problem.folder.parent / DEFINITION).is_file()


def _require_folder(store: Store, changes: Changes) -> None:
    problem, command = changes.problem, _command(store, changes)
    if has_own_files(problem):
        return
    saving = f"{command} > {shlex.quote('best' + Path(problem.program).suffix)}"
    if is_built_in(problem):
        raise BadInput(
            f"{problem.name} is a built-in problem, whose files are part of EvoAlloc. "
            f"Save the program elsewhere: {saving}"
        )
    if any((store.run_folder(changes.program.run_id) / SNAPSHOT).glob("evaluate*.pickle")):
        raise BadInput(
            "This run was given its seed as text, in Python, so it has no files to change. "
            f"Save the program: {saving}"
        )
    fate = "is another run's copy, which must not change" if _is_a_runs_copy(problem) else "is gone"
    raise BadInput(
        f"The problem's folder, {problem.folder}, {fate}. Run this where your files are now: "
        f"{command} --diff | git apply"
    )


def _read(path: Path) -> bytes | None:
    try:
        return path.read_bytes() if path.is_file() else None
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}. Nothing was written.") from None


def _program_in(store: Store, changes: Changes, now: dict[str, bytes | None]) -> str | None:
    """The candidate that an earlier `apply` left in the files, if they are exactly that."""
    try:
        code = bundle.join({name: decode(data or b"", Path(name)) for name, data in now.items()})
    except BadInput:
        return None
    held = program_with(store, changes.program.run_id, code)
    return held.candidate_id if held and changes_of(store, held).after == now else None


def _refusal(store: Store, changes: Changes, edited: dict[str, bytes | None]) -> BadInput:
    names = [name + " (missing)" * (data is None) for name, data in edited.items()]
    return BadInput(
        f"Nothing was written: {first_few(names)} changed since the run began, in {changes.problem.folder}.\n"
        "Undo that, or keep it and apply the patch in that folder. What does not fit is left in .rej files:\n"
        f"  {_command(store, changes)} --diff | git apply --reject"
    )


def _command(store: Store, changes: Changes) -> str:
    return f"evoalloc best {changes.program.run_id} --candidate {changes.program.candidate_id}{store.flag}"


def _write(contents: dict[Path, bytes]) -> None:
    """Every draft is on the disk before the first takes a file's place. A link is written through."""
    drafts: dict[Path, Path] = {}
    with ExitStack() as cleanup:
        try:
            for path, data in contents.items():
                target = path.resolve()
                if target in drafts:
                    raise BadInput(
                        f"Nothing was written: the program has {target} twice, once through a link. "
                        "Take the version that you want from the patch that --diff prints."
                    )
                drafts[target] = target.with_name(f".evoalloc-{uuid.uuid4().hex}.tmp")
                cleanup.callback(drafts[target].unlink, missing_ok=True)
                _draft(drafts[target], data, like=target)
        except OSError as error:
            raise BadInput(
                f"Nothing was written: cannot write {path}: {error.strerror}. "
                "Free some space or check the permissions."
            ) from None
        for target, draft in drafts.items():
            try:
                draft.replace(target)
            except OSError as error:
                raise BadInput(
                    f"Cannot replace {target}: {error.strerror}. Mend that, and apply again to finish."
                ) from None


def _draft(path: Path, data: bytes, *, like: Path) -> None:
    with path.open("xb") as file:
        with suppress(OSError):  # only root may give a file away, and not on every file system
            os.chown(path, like.stat().st_uid, like.stat().st_gid)
        shutil.copymode(like, path)
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
