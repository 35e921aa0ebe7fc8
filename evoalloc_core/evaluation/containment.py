"""The sandbox's policy for a problem, what this machine cannot enforce, and hints for failures."""

import os
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

from evoalloc_core.base.errors import BadInput
from evoalloc_core.evaluation.build_cache import depends_on_path
from evoalloc_core.evaluation.interpreter import tool_folders
from evoalloc_core.evaluation.results import FEEDBACK_CHARACTERS
from evoalloc_core.evaluation.sandbox import landlock, seccomp
from evoalloc_core.evaluation.sandbox.layout import without_dots
from evoalloc_core.evaluation.sandbox.policy import Policy
from evoalloc_core.problems.problem import Problem
from evoalloc_core.settings.evaluation import SandboxSettings

_GPU_VARIABLES = ("CUDA_", "NVIDIA_", "HIP_", "ROCM_", "ROCR_", "HSA_")
_NETWORK_SIGNS = r"Network is unreachable|ENETUNREACH|name resolution|Could not resolve|EAI_AGAIN"
_FILE_SIGNS = r"Permission denied|Read-only file system|EACCES|EROFS"


@dataclass(frozen=True)
class Containment:
    """The sandbox of one problem."""

    settings: SandboxSettings = field(default_factory=SandboxSettings)
    stores: tuple[Path, ...] = ()
    """Never readable, whatever is granted."""
    original: Path | None = None
    """The user's own folder, if the problem being run is a snapshot of it."""
    build_cache: Path | None = None
    """Where to keep what compilers cached for the seed. Evaluations are given copies, never the folder."""

    def policy(self, problem: Problem, memory_mb: int) -> Policy:
        """What a fork server is to enforce on the problem."""
        settings = self.settings
        folders = [os.path.realpath(path) for path in (problem.folder, self.original) if path]
        return Policy(
            enabled=settings.enabled,
            network=settings.network,
            gpu=settings.gpu,
            tools=[str(path) for path in tool_folders()],
            read=[_existing("sandbox.read", path) for path in settings.read],
            write=[_existing("sandbox.write", path, create=True) for path in settings.write],
            share=[
                *problem.files,
                *problem.surroundings.package_files,
                *(_shared(path, problem.folder) for path in settings.share),
            ],
            stores=[os.path.realpath(path) for path in self.stores],
            problems=folders,
            secrets=[f"{folder}/{name}" for folder in folders for name in problem.redacted],
            home=os.path.realpath(Path.home()),
            working_folder=os.path.realpath(os.curdir),
            fixed_path=depends_on_path(problem),
            memory_mb=memory_mb,
            processes=settings.processes,
            file_mb=settings.file_mb,
            scratch_mb=settings.scratch_mb,
        )

    def variables(self) -> dict[str, str]:
        """The environment variables that the settings grant."""
        prefixes = _GPU_VARIABLES if self.settings.gpu else ()
        return {
            name: value
            for name, value in os.environ.items()
            if name in self.settings.env or name.startswith(prefixes)
        }

    def explain(self, failure: str) -> str:
        """The text of a failure, plus the setting that grants whatever seems to have been refused."""
        settings, confined = self.settings, self.settings.enabled
        signs = {
            "The sandbox has no network. The setting sandbox.network grants it.": (
                confined and not settings.network and re.search(_NETWORK_SIGNS, failure)
            ),
            "The sandbox guards files. The settings sandbox.read and sandbox.write grant a path to the "
            "evaluator, and sandbox.share to a candidate run by call().": (
                confined and re.search(_FILE_SIGNS, failure)
            ),
            "What lies outside the problem's folder may need granting, with the setting sandbox.read.": (
                re.search(r"(No such file or directory: .?|FileNotFoundError: (.* )?.?)\.\./", failure)
            ),
            "On this kernel the sandbox refuses that kind of Unix socket. Use pipes or a socket pair: in "
            "multiprocessing, the fork or spawn start method and no Manager. "
            "Or set sandbox.enabled to false.": (
                confined and re.search(r"Socket type not supported|ESOCKTNOSUPPORT", failure, re.IGNORECASE)
            ),
            "A socket's path is limited to about 100 bytes. Start EvoAlloc with a shorter TMPDIR.": (
                "AF_UNIX path too long" in failure
            ),
            "Without Landlock the sandbox refuses ptrace, which LeakSanitizer needs. Run the program with "
            "ASAN_OPTIONS=detect_leaks=0, or set sandbox.enabled to false.": (
                confined and not landlock.version() and "LeakSanitizer has encountered a fatal" in failure
            ),
            "The sandbox has no GPU. The setting sandbox.gpu grants it.": (
                confined and not settings.gpu and re.search(r"CUDA|NVIDIA|NVML|ROCm|/dev/nvidia", failure)
            ),
            "The limit on a file's size is the setting sandbox.file_mb.": (
                re.search(r"File too large|File size limit|EFBIG", failure)
            ),
            "Environment variables are withheld. The setting sandbox.env passes them on by name.": (
                re.search(r"KeyError: '[A-Z][A-Z0-9_]+'|environment variable|_API_KEY", failure)
            ),
        }
        hints = "".join(f"\n{hint}" for hint, seen in signs.items() if seen)
        return failure[: FEEDBACK_CHARACTERS - len(hints)] + hints


def gaps(settings: SandboxSettings) -> list[str]:
    """What this machine cannot enforce, a sentence each. Raises `BadInput` if the settings allow no gap."""
    found = _gaps(settings)
    if found and settings.required:
        raise BadInput(
            f"sandbox.required is set, but containment is incomplete. {' '.join(found)} "
            "Use Linux 6.12 or later with Landlock and the sandbox enabled, or unset sandbox.required."
        )
    return found


def _gaps(settings: SandboxSettings) -> list[str]:
    everything = "evaluated code can read and write your files, use the network and signal your processes"
    if not settings.enabled:
        return [f"With sandbox.enabled off, {everything}."]
    if sys.platform != "linux":
        return [f"Off Linux, {everything}, and only its time, output and file size are bounded."]
    found, version = [], landlock.version()
    if not version:
        found.append("Without Landlock, evaluated code can read and write your files, API keys included.")
    elif version < landlock.GUARDS_TRUNCATION:
        found.append("Before Linux 6.2, evaluated code can empty the files that it may read.")
    if version < landlock.GUARDS_SIGNALS:
        found.append("Without the Landlock of Linux 6.12, evaluated code can signal your processes.")
    if not seccomp.available():
        found.append("Without seccomp on x86_64 or aarch64, evaluated code can use the network.")
    elif settings.gpu and version < landlock.GUARDS_SOCKETS:
        found.append("On this kernel, sandbox.gpu also lets evaluated code reach Unix sockets.")
    return found


def _existing(setting: str, name: str, *, create: bool = False) -> str:
    try:
        path = Path(name).expanduser()
        if create and not path.exists():
            path.mkdir(parents=True, exist_ok=True)
        return str(path.resolve(strict=True))
    except (OSError, RuntimeError) as error:
        raise BadInput(f"{setting} names {name}, which cannot be used ({error}). Correct it.") from None


def _shared(name: str, folder: Path) -> str:
    """A path in the problem stays relative, since it means the disposable copy."""
    if name.startswith(("/", "~")):
        return _existing("sandbox.share", name)
    if not (folder / without_dots(name)).exists():
        raise BadInput(f"sandbox.share names {name}, which is not in the problem's folder. Correct it.")
    return name
