"""The interpreter that runs evaluators, its environment, and the folders that the tools on PATH need."""

import contextlib
import os
import shutil
import site
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from evoalloc_core.base.errors import BadInput

_INHERITED = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "DEVELOPER_DIR", "SDKROOT", "TZ")
_THREAD_POOLS = ("OMP", "OPENBLAS", "MKL", "NUMEXPR", "BLIS")
WAY_OUT = (
    "Set evaluation.python to a Python 3.9 or later: its path, its name on PATH, or a virtual environment."
)


def find_interpreter(setting: str | None, folder: Path, original: Path | None = None) -> Path:
    """Resolve `evaluation.python`. Links are kept, because a virtual environment's interpreter is one.

    No virtual environment is copied, so one is looked for in the `original` of the problem's `folder` too.
    """
    if setting is None:
        return Path(sys.executable)
    name = os.path.expanduser(setting)  # noqa: PTH111 - pathlib's raises on an unknown user
    paths = [str(each / name / end) for each in (folder, original) if each for end in ("bin/python", "")]
    for option in (*paths, setting):
        if found := shutil.which(option):
            return Path(found).absolute()
    raise BadInput(f"No interpreter was found at {setting!r}. {WAY_OUT}")


def environment(
    interpreter: Path, scratch: Path, memory_mb: int, granted: Mapping[str, str]
) -> dict[str, str]:
    """An allow-list, so that no API key reaches a candidate, plus what makes runs repeatable."""
    # Java ignores TMPDIR, and sizes its heap by the machine's memory. Later options override these.
    java = f'"-Djava.io.tmpdir={scratch / "tmp"}" -XX:ErgoHeapSizeLimit={max(memory_mb * 3 // 4, 16)}m'
    return {
        **{name: os.environ[name] for name in _INHERITED if name in os.environ},
        **_tool_variables(),
        **{f"{pool}_NUM_THREADS": "1" for pool in _THREAD_POOLS},
        "VECLIB_MAXIMUM_THREADS": "1",
        "PATH": f"{interpreter.parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
        "HOME": str(scratch / "home"),
        "TMPDIR": str(scratch / "tmp"),
        "LANG": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONHASHSEED": "0",
        "PYTHONUNBUFFERED": "1",
        "PYTHONUSERBASE": site.getuserbase(),  # or moving HOME would hide what `pip install --user` put there
        "PYTHONUTF8": "1",
        "CCACHE_BASEDIR": str(scratch),  # with the next, so that a build in one scratch folder serves all
        "CCACHE_NOHASHDIR": "1",
        **({"OBJC_DISABLE_INITIALIZE_FORK_SAFETY": "YES"} if sys.platform == "darwin" else {}),
        **granted,
        "JAVA_TOOL_OPTIONS": f"{java} {granted.get('JAVA_TOOL_OPTIONS', '')}".rstrip(),
    }


_BESIDE_BIN = ("lib", "lib64", "libexec", "include")
_GO_ROOT = ("pkg", "src", "go.env", "VERSION")


def _tool_variables() -> dict[str, str]:
    """Locations that tools would look for under HOME, which the sandbox moves."""
    rustup = Path(os.environ.get("RUSTUP_HOME") or Path.home() / ".rustup")
    found = {"RUSTUP_HOME": str(rustup)} if os.access(rustup, os.R_OK) else {}
    return found | {name: os.environ[name] for name in ("JAVA_HOME", "GOROOT") if name in os.environ}


def tool_folders() -> list[Path]:
    """What must be readable for the programs on PATH to run. Some of it may not exist."""
    found = {*map(Path, _tool_variables().values()), *_listed("LD_LIBRARY_PATH")}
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
