"""What a run has committed. Replacing this one file is the commit."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from evoalloc_core.base.errors import EvoAllocError
from storage import files

MANIFEST = "manifest.json"
CHUNKS = "??????.parquet"
"""Matches the files that hold a table's rows."""


class Extent(NamedTuple):
    """Where a table's committed rows end: after all earlier chunks, and `rows` rows of `chunk`."""

    chunk: int = 0
    rows: int = 0


@dataclass(frozen=True)
class Manifest:
    """A run's last commit."""

    commits: int = 0
    state: str | None = None
    extents: Mapping[str, Extent] = field(default_factory=dict)
    settled: tuple[str, ...] = ()
    """The journal files that this commit made obsolete. A crash may have left them behind."""

    @classmethod
    def load(cls, folder: Path) -> "Manifest":
        try:
            saved = json.loads((folder / MANIFEST).read_bytes())
            extents = {name: Extent(*extent) for name, extent in saved["extents"].items()}
            return cls(saved["commits"], saved["state"], extents, tuple(saved["settled"]))
        except FileNotFoundError:
            return cls()
        except (ValueError, KeyError, TypeError) as error:
            raise EvoAllocError(
                f"{folder / MANIFEST} is damaged. Restore it from a backup, or delete the run."
            ) from error

    def save(self, folder: Path, scratch: Path) -> None:
        files.write_atomic(folder / MANIFEST, json.dumps(vars(self)).encode(), scratch=scratch)
