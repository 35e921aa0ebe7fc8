"""Puts the page together: text through Jinja, data packed, and every script inside it."""

import base64
import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import metadata, resources
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from evoalloc.report.comparison import comparison_page, runs_of
from evoalloc.report.run import run_page
from evoalloc_core.analysis.savings import cost_in_words
from evoalloc_core.base.errors import BadInput, EvoAllocError
from evoalloc_core.base.text import amount, count, duration, money, number, plain
from storage.files import WriteFailed, write_atomic
from storage.store import Store

_SCRIPTS = ("charts", "details", "tree", "front", "live", "page")


@dataclass(frozen=True)
class Live:
    """What a page that is being kept fresh knows of that."""

    script: str
    """The address of a script beside it, which names the latest version."""
    version: str
    time: str


@dataclass(frozen=True)
class Report:
    """What was read from the store."""

    template: str
    context: Mapping[str, Any]

    def html(self, live: Live | None = None) -> str:
        scripts = [_plotly(), "\n".join(_static(f"{name}.js") for name in _SCRIPTS)]
        sources = [f"'sha256-{_digest(script)}'" for script in scripts] + ["'strict-dynamic'"] * bool(live)
        policy = (
            f"default-src 'none'; script-src {' '.join(sources)}; style-src 'unsafe-inline'; img-src data:"
        )
        page = _environment().get_template(f"{self.template}.html.jinja")
        return page.render(
            self.context, live=live, scripts=scripts, policy=policy, style=_static("report.css")
        )


def read(store: Store, name: str) -> Report:
    """The report of the run with this id, or else of the comparison with this name."""
    if not store.exists(name) and (members := runs_of(store, name)):
        template, context = comparison_page(store, members)
    else:
        template, context = "run", run_page(store, name)
    return Report(template, context | {"name": name, "store_flag": store.flag})


def render(store: Store, name: str) -> str:
    return read(store, name).html()


def save(path: Path, text: str) -> None:
    """Replace the file whole, so that a browser never reads half of it."""
    try:
        # The file is replaced by a rename, which would put it in the place of a pipe or a device.
        if path.exists() and not path.is_file():
            raise BadInput(f"{path} is not a regular file. Give -o a file's name, such as report.html.")
        write_atomic(Path(os.path.realpath(path)), text.encode())  # through a link, not over it
    except (OSError, WriteFailed) as error:
        cause = error.__cause__ or error
        reason = getattr(cause, "strerror", cause)
        raise BadInput(f"Cannot write {path}: {reason}. Give -o another file.") from error


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # Markup, a subclass, is ours: scripts must stay as they were hashed.
        finalize=lambda value: plain(value) if type(value) is str else value,
    )
    environment.filters.update(counted=count, duration=duration, number=number, money=money, amount=amount)
    environment.filters.update(cost=cost_in_words)
    return environment


def _plotly() -> str:
    """Read from the installed package, whose Python is slow to import and not needed."""
    try:
        script = metadata.distribution("plotly").locate_file("plotly/package_data/plotly.min.js")
        return Path(str(script)).read_text(encoding="utf-8")
    except (metadata.PackageNotFoundError, OSError) as error:
        raise EvoAllocError("Cannot find plotly.min.js. Run: pip install --force-reinstall plotly") from error


def _static(name: str) -> str:
    return (resources.files(__package__) / "static" / name).read_text(encoding="utf-8")


def _digest(script: str) -> str:
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
