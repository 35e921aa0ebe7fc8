"""Reading the traces at a path, whichever format they are in."""

from collections.abc import Iterator
from pathlib import Path

from evoalloc_core.analysis.replay.lines import read_trace
from evoalloc_core.analysis.replay.peers import SHINKA_FILES, openevolve_files, read_openevolve, read_shinka
from evoalloc_core.analysis.replay.trace import Trace
from evoalloc_core.base.errors import BadInput

_SQLITE = b"SQLite format 3\0"
_TRACE_ENDINGS = (".jsonl", ".jsonl.gz", ".ndjson", ".ndjson.gz")


def traces_at(path: Path, objective: str | None = None) -> Iterator[Trace]:
    """`objective` names the metric of an OpenEvolve run that has no `combined_score`."""
    try:
        if not path.is_dir():
            yield read_shinka(path) if _is_database(path) else read_trace(path)
        elif databases := [path / name for name in SHINKA_FILES if (path / name).is_file()]:
            yield read_shinka(databases[0])
        elif openevolve_files(path):
            yield read_openevolve(path, objective)
        elif files := [file for file in sorted(path.iterdir()) if _is_trace(file)]:
            yield from map(read_trace, files)
        else:
            raise BadInput(
                f"{path} holds no .jsonl or .jsonl.gz traces, no OpenEvolve checkpoints and no "
                "ShinkaEvolve programs.sqlite. Give the folder of a run's output, or a trace file."
            )
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def _is_trace(path: Path) -> bool:
    return path.name.lower().endswith(_TRACE_ENDINGS) and not path.name.startswith(".")


def _is_database(path: Path) -> bool:
    if not path.is_file():  # a pipe can be read only once
        return False
    with path.open("rb") as file:
        return file.read(len(_SQLITE)) == _SQLITE
