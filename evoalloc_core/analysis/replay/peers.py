"""The output of OpenEvolve and ShinkaEvolve runs, read as traces. Neither keeps results by instance."""

import json
import sqlite3
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from evoalloc_core.analysis.replay.trace import Entry, Trace
from evoalloc_core.base.errors import BadInput
from evoalloc_core.evaluation.plan import Plan

SHINKA_FILES = ("programs.sqlite", "evolution_db.sqlite")
_SHINKA_ROWS = """
    SELECT id, parent_id, code, combined_score, correct, metadata FROM programs ORDER BY generation, rowid
"""
_NO_INSTANCES = "It has no results by instance, so a candidate is evaluated in full or not at all."


class _OpenEvolveProgram(BaseModel):
    id: str
    code: str
    parent_id: str | None = None
    iteration_found: int = 0
    timestamp: float = 0.0
    metrics: dict[str, Any]
    metadata: dict[str, Any] | None = None


def openevolve_files(folder: Path) -> list[Path]:
    """A file for each program in any checkpoint, since later ones lack the programs that were displaced."""
    places = ("", "checkpoint_*/", "checkpoints/checkpoint_*/", "openevolve_output/checkpoints/checkpoint_*/")
    found = sorted(path for place in places for path in folder.glob(f"{place}programs/[!.]*.json"))
    return list({path.name: path for path in found}.values())


def read_openevolve(folder: Path, objective: str | None = None) -> Trace:
    listed = sorted(map(_program, openevolve_files(folder)), key=lambda p: (p.iteration_found, p.timestamp))
    programs, metric = {program.id: program for program in listed}, objective or "combined_score"
    if not any(metric in program.metrics for program in listed):
        names = sorted({name for program in listed for name in program.metrics})
        raise BadInput(
            f"No program in {folder} has `{metric}`. Name the metric to maximise with "
            f"--set evaluation.objective=NAME. It has: {', '.join(names[:12]) or 'none'}."
        )
    copies = {p.id: p.parent_id for p in listed if p.parent_id and _is_copy(p, programs.get(p.parent_id))}
    entries = _originals([_openevolve_entry(program, metric) for program in listed], copies, folder)
    notes = [_NO_INSTANCES]
    if (lost := listed[-1].iteration_found - sum(e.parent_id is not None for e in entries)) > 0:
        notes.append(
            f"Iterations in no checkpoint: {lost:,}. They gave no program, or it was displaced before it "
            "was saved. The figures are of the rest, which are likely the better ones."
        )
    return Trace(folder.resolve().name, Plan(), entries, tuple(notes))


def _program(path: Path) -> _OpenEvolveProgram:
    try:
        return _OpenEvolveProgram.model_validate(json.loads(path.read_bytes()))
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from None
    except ValidationError as error:
        cause = ": ".join([*map(str, error.errors()[0]["loc"]), error.errors()[0]["msg"]])
    except (ValueError, RecursionError) as error:
        cause = str(error)
    raise BadInput(f"{path} is not an OpenEvolve program ({cause}). Restore or remove it.")


def _is_copy(program: _OpenEvolveProgram, parent: _OpenEvolveProgram | None) -> bool:
    """A migrant is marked. The copy that fills an empty island is not, but records no changes."""
    metadata = program.metadata or {}
    same = parent is not None and (program.code, program.metrics) == (parent.code, parent.metrics)
    return bool(metadata.get("migrant")) or (same and "changes" not in metadata)


def _openevolve_entry(program: _OpenEvolveProgram, metric: str) -> Entry:
    """With neither a score nor an error, a cascade stopped it early, and its outcome is unknown."""
    metrics, metadata = program.metrics, program.metadata or {}
    error = metrics.get("error")
    broke = metrics.get("timeout") is True or (isinstance(error, str) and error != "")
    score = None if broke else _finite(metrics.get(metric))
    return Entry(
        id=program.id,
        parent_id=program.parent_id,
        score=score,
        failed=score is None and (broke or not metrics or metric in metrics or error is not None),
        unit_scores={} if score is None else {0: score},
        code=program.code,
        model=_text(metadata.get("llm_model")) or None,
    )


def read_shinka(path: Path) -> Trace:
    # Even a reader makes SQLite create a write-ahead log, unless it is told that the file cannot change.
    path = path.resolve()
    mode = "mode=ro" if path.with_name(f"{path.name}-wal").exists() else "immutable=1"
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True)) as database:
            rows = database.execute(_SHINKA_ROWS).fetchall()
    except sqlite3.Error as error:
        raise BadInput(f"Cannot read {path} as a ShinkaEvolve database: {error}. Check the path.") from None
    entries, copies = [], {}
    for name, parent_id, code, value, correct, stored in rows:
        metadata, score = _metadata(stored), _finite(value) if correct else None
        if original := metadata.get("_spawned_from_program_id") or metadata.get("_original_program_id"):
            copies[str(name)] = str(original)
        entries.append(
            Entry(
                id=str(name),
                parent_id=str(parent_id) if parent_id else None,
                score=score,
                failed=score is None,
                unit_scores={} if score is None else {0: score},
                code=_text(code),
                model=_text(metadata.get("model_name") or metadata.get("llm_model")) or None,
                operator=_text(metadata.get("patch_type")),
                description=_text(metadata.get("patch_description")),
            )
        )
    name = path.parent.name if path.name in SHINKA_FILES else path.stem
    return Trace(name, Plan(), _originals(entries, copies, path), (_NO_INSTANCES,))


def _originals(entries: Sequence[Entry], copies: Mapping[str, str], source: Path) -> list[Entry]:
    """Copies were never evaluated. Their children go to the program that they were copied from."""

    def original(name: str | None) -> str | None:
        passed = set()
        while name is not None and name in copies and name not in passed:
            passed.add(name)
            name = copies[name]
        return name

    kept = [replace(e, parent_id=original(e.parent_id)) for e in entries if e.id not in copies]
    if not kept:
        raise BadInput(f"{source} holds no programs yet.")
    return kept


def _metadata(stored: object) -> Mapping[str, Any]:
    """ShinkaEvolve too reads damaged metadata as none."""
    try:
        metadata = json.loads(_text(stored))
    except (ValueError, RecursionError):
        return {}
    return metadata if isinstance(metadata, dict) else {}


def _finite(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) and abs(value) <= sys.float_info.max else None


def _text(value: object) -> str:
    return value if isinstance(value, str) else ""
