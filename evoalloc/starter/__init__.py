"""The templates of `evoalloc init`. Each is a folder here, which its `template.yaml` describes."""

from pathlib import Path

import yaml
from pydantic import BaseModel, ConfigDict

from evoalloc_core.base.errors import BadInput

FOLDERS = {path.parent.name: path.parent for path in sorted(Path(__file__).parent.glob("*/template.yaml"))}


class Template(BaseModel):
    """What `init` writes, and what it prints afterwards."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    files: dict[str, str]
    """Each file's path, and what it is for."""
    next: list[str] = ["evoalloc check {folder}", "evoalloc run {folder}"]
    """The lines under "Next", where `{folder}` stands for the folder as a shell takes it."""
    notes: list[str] = []
    """Lines for the user, such as what was guessed."""
    texts: dict[str, str]
    """Each file's path, and its content."""


def read_template(name: str) -> Template:
    """The template of this name, with the content of its files."""
    if name not in FOLDERS:
        raise BadInput(f"There is no template {name!r}. Choose one of: {', '.join(FOLDERS)}.")
    described = yaml.safe_load((FOLDERS[name] / "template.yaml").read_bytes())
    texts = {path: (FOLDERS[name] / path).read_text("utf-8") for path in described["files"]}
    return Template(**described, texts=texts)
