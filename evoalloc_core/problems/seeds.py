"""Finding and reading a problem's seed programs."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from evoalloc_core.base.errors import BadInput
from evoalloc_core.programs import blocks, bundle
from evoalloc_core.settings.files import MAX_BYTES, read_text

MAX_SEEDS = 64
_NOT_A_SEED = re.compile(
    r".*(~|\.(bak|backup|orig|old|save|swp|tmp|rej|pyc|o|out|exe|class|log|\d+))", re.IGNORECASE
)


def named(folder: Path, stem: str) -> list[str]:
    """The files called `stem.*`, less backups and what a compiler left."""
    found = (path.name for path in folder.glob(f"{stem}.*") if path.is_file())
    return sorted(name for name in found if not _NOT_A_SEED.fullmatch(name))


def find(folder: Path, stems: Sequence[str]) -> str:
    """The one seed, under the first of these names that has any."""
    found = next(filter(None, (named(folder, stem) for stem in stems)), [])
    if not found:
        raise BadInput(
            f"{folder} has no seed program. Save it as {stems[0]}.py, or with its own language's ending, "
            "or name it in the setting problem.files."
        )
    if len(found) > 1:
        raise BadInput(
            f"{folder} has several seed programs: {', '.join(found)}. "
            f"Choose one with --set problem.files={found[0]}, or list all that evolve together."
        )
    return found[0]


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
        kept = [
            path for path in found if not path.name.startswith(".") and not _NOT_A_SEED.fullmatch(path.name)
        ]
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
