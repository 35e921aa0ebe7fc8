"""The interpreter that runs evaluators, and the environment that it gets."""

import os
import shutil
import site
import sys
from pathlib import Path

from evoalloc_core.base.errors import BadInput
from evoalloc_core.evaluation import toolchains

_INHERITED = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "TZ")
_THREAD_POOLS = ("OMP", "OPENBLAS", "MKL", "NUMEXPR", "BLIS")
WAY_OUT = (
    "Set evaluation.python to a Python 3.9 or later: its path, its name on PATH, or a virtual environment."
)


def find_interpreter(setting: str | None, folder: Path) -> Path:
    """Resolve `evaluation.python`. Links are kept, because a virtual environment's interpreter is one."""
    if setting is None:
        return Path(sys.executable)
    path = folder / os.path.expanduser(setting)  # noqa: PTH111 - pathlib's raises on an unknown user
    for option in (path / "bin" / "python", path, setting):
        if found := shutil.which(option):
            return Path(found).absolute()
    raise BadInput(f"No interpreter was found at {setting!r}. {WAY_OUT}")


def environment(interpreter: Path, scratch: Path) -> dict[str, str]:
    """An allow-list, so that no API key reaches a candidate, plus what makes runs repeatable."""
    return {
        **{name: os.environ[name] for name in _INHERITED if name in os.environ},
        **toolchains.variables(),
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
    }
