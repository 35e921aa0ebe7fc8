"""The change that `evoalloc check` advises, as lines that can be copied."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from evoalloc_core.analysis.check.advice import Advice


def instructions(advice: Advice, folder: Path) -> Iterator[str]:
    """`folder` is the problem's."""
    if edit := advice.edit:
        place = f"{_near(folder / edit.file)}, after line {edit.after_line}"
        yield f"\nAdd this line to {place}, indented as it is here:"
        yield edit.text
    if advice.settings:
        yield f"\n{'Then give' if edit else 'Give'} `check` and `run`:"
        flags = (f"{key}={'null' if value is None else value}" for key, value in advice.settings.items())
        yield " ".join(f"--set {shlex.quote(flag)}" for flag in flags)
        name = "evoalloc.yml" if (folder / "evoalloc.yml").exists() else "evoalloc.yaml"
        yield f"\nOr merge this into {_near(folder / name)}:"
        yield "evaluation:"
        for key, value in advice.settings.items():
            yield f"  {key.removeprefix('evaluation.')}: {_in_yaml(value)}"


def _near(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _in_yaml(value: object) -> str:
    if value is None:
        return "null"
    return str(value) if str(value).isalnum() else "'{}'".format(str(value).replace("'", "''"))
