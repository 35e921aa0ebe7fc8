"""Finding and reading a problem's seed programs."""

import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from evoalloc_core.base.errors import BadInput
from evoalloc_core.programs import blocks, bundle
from evoalloc_core.settings.files import MAX_BYTES, read_text

MAX_SEEDS = 64
_NOT_A_SEED = re.compile(
    r".*(~|\.(bak|backup|orig|old|save|swp|tmp|rej|pyc|o|out|exe|class|log|\d+))", re.IGNORECASE
)
PEERS_STEMS = ("initial_program", "init_program")
_SEED_NAME = re.compile(r"(init|initial|seed|start|starter|baseline)(\d*|[_-].*)\.\w+", re.IGNORECASE)
_OTHER_FILE = re.compile(
    r"(\.|readme|best|evolved|final|test_).*|.*\.(csv|tsv|jsonl|npy|npz|pkl|pt|parquet|png|pdf|ipynb|diff|patch)",
    re.IGNORECASE,
)
"""Data, and what a search wrote."""
_MOST_READ = 500


def text_of(path: Path) -> str:
    """Empty if it cannot be read, which is reported wherever the file is needed."""
    with suppress(BadInput):
        return read_text(path) if path.is_file() else ""
    return ""


def is_backup(name: str) -> bool:
    """Or something that a compiler left."""
    return _NOT_A_SEED.fullmatch(name) is not None


def named(folder: Path, *stems: str) -> list[str]:
    """The files called `STEM.*`, less backups and what a compiler left."""
    found = (path.name for stem in stems for path in folder.glob(f"{stem}.*") if path.is_file())
    return sorted(name for name in found if not is_backup(name))


def find(folder: Path, stems: Sequence[str], evaluator: str) -> str:
    """The one seed, under the first of these names that has any, or else the one file that looks like it."""
    found = next(filter(None, (named(folder, stem) for stem in stems)), None) or _likely(
        folder, "*", evaluator
    )
    if not found:
        below = _likely(folder, "[!.]*/*", evaluator)
        raise BadInput(
            f"{folder} has no seed program. Save it as {stems[0]}.py, or with its own language's ending, "
            "or name it in the setting problem.files."
            + (f" It may be {' or '.join(below[:5])}." if below else "")
        )
    if len(found) > 1:
        raise BadInput(
            f"{folder} has several seed programs: {', '.join(found[:20])}. "
            f"Choose one with --set problem.files={shlex.quote(found[0])}, or list all that evolve together."
        )
    return found[0]


def _likely(folder: Path, pattern: str, evaluator: str) -> list[str]:
    """The files with an evolve block or, if there are none, with a name such as `initial_prompt.txt`."""
    paths = [
        path
        for path in sorted(folder.glob(pattern))
        if not (is_backup(path.name) or _OTHER_FILE.fullmatch(path.name))
        if path != folder / evaluator and path.is_file()
    ]
    by_name = [path for path in paths if _SEED_NAME.fullmatch(path.name) and path.suffix != ".sh"]
    marked = [path for path in dict.fromkeys([*by_name, *paths[:_MOST_READ]]) if _has_block(path)]
    found = [path for path in marked if path in by_name] or marked or by_name
    return [path.relative_to(folder).as_posix() for path in found]


def _has_block(path: Path) -> bool:
    """A launcher or a config may quote the markers in a prompt."""
    text = text_of(path)
    return blocks.has_markers(text) and not re.search("system_message|task_sys_msg", text)


def read(folder: Path, files: Sequence[str], further: Sequence[str]) -> tuple[str, ...]:
    """The text of the seed, then of each further one that differs."""
    own = {name: folder / name for name in files}
    versions = [own, *(_version(path, own) for path in _matches(folder, further))]
    if len(versions) > MAX_SEEDS:
        raise BadInput(f"problem.seeds makes {len(versions)} seeds. Keep at most {MAX_SEEDS}.")
    return tuple(dict.fromkeys(map(_program, versions)))


def _matches(folder: Path, patterns: Sequence[str]) -> Iterator[Path]:
    for pattern in patterns:
        try:
            found = [folder / pattern] if (folder / pattern).exists() else sorted(folder.glob(pattern))
        except ValueError as error:
            raise BadInput(f"problem.seeds: {pattern} is not a pattern ({error}). Correct it.") from None
        kept = [path for path in found if not path.name.startswith(".") and not is_backup(path.name)]
        if not kept:
            raise BadInput(f"problem.seeds: nothing in {folder} matches {pattern}. Check the name.")
        yield from kept


def _version(path: Path, own: dict[str, Path]) -> dict[str, Path]:
    """A further seed's files. A file replaces the first of `own`, and a folder those that it holds."""
    if not path.is_dir():
        return own | {next(iter(own)): path}
    held = {name: path / name for name in own if (path / name).is_file()}
    if not held:
        raise BadInput(f"problem.seeds: {path} holds none of {', '.join(own)}. Use the same names in it.")
    return own | held


def _program(paths: dict[str, Path]) -> str:
    texts = {name: read_text(path) for name, path in paths.items()}
    main = next(iter(paths.values()))
    for name, text in texts.items():
        try:
            blocks.editable(text)
        except blocks.UnbalancedMarkers as error:
            raise BadInput(f"{paths[name]}: {error}. Give each block both markers.") from None
        if len(texts) > 1 and any(map(bundle.is_separator, blocks.split_lines(text))):
            raise BadInput(f"{paths[name]} has a `FILE:` line of the kind that separates files. Remove it.")
    if not any(text.strip() for text in texts.values()):
        raise BadInput(f"{main} is empty. Write a program that the evaluator can score, however poor.")
    code = bundle.join(texts)
    if len(texts) > 1 and len(code.encode()) > MAX_BYTES:
        raise BadInput("problem.files are over the limit of 2 MB together. List only those that may change.")
    return code
