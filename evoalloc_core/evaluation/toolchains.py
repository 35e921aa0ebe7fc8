"""Where the programs on PATH keep what they need, so that compilers work wherever they are installed."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

_BESIDE_BIN = ("lib", "lib64", "libexec", "include")
_GO_ROOT = ("pkg", "src", "go.env", "VERSION")


def variables() -> dict[str, str]:
    """Locations that tools would look for under HOME, which the sandbox moves."""
    rustup = Path(os.environ.get("RUSTUP_HOME") or Path.home() / ".rustup")
    found = {"RUSTUP_HOME": str(rustup)} if os.access(rustup, os.R_OK) else {}
    return found | {name: os.environ[name] for name in ("JAVA_HOME", "GOROOT") if name in os.environ}


def folders() -> list[Path]:
    """What must be readable for the programs on PATH to run. Some of it may not exist."""
    found = {*map(Path, variables().values()), *_listed("LD_LIBRARY_PATH")}
    for folder in _listed("PATH"):
        with contextlib.suppress(OSError):
            found.update(_installation(folder))
            for program in folder.iterdir() if folder not in (Path("/usr/bin"), Path("/usr/sbin")) else ():
                if program.is_symlink() and (real := Path(os.path.realpath(program))).is_file():
                    found.update(_installation(real.parent) if real.parent.name == "bin" else [real])
    return sorted(found)


def _listed(variable: str) -> set[Path]:
    entries = os.environ.get(variable, "").split(os.pathsep)
    return {Path(os.path.realpath(entry)) for entry in entries if entry.startswith("/")}


def _installation(folder: Path) -> Iterator[Path]:
    """Not all that is beside `bin`: ~/.cargo and ~/.local hold credentials too."""
    yield folder
    if folder.name == "shims":  # pyenv, asdf and their kind
        yield folder.parent
    elif folder.name == "bin":
        is_go = (folder.parent / "go.env").exists()
        yield from (folder.parent / name for name in _BESIDE_BIN + (_GO_ROOT if is_go else ()))
