"""What evaluated code may do. docs/containment.md says what each setting opens."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from evoalloc_core.settings.base import Count, Section, listed

Paths = Annotated[tuple[Annotated[str, Field(pattern=r"^[^\x00]+$")], ...], BeforeValidator(listed)]
Names = Annotated[tuple[Annotated[str, Field(pattern=r"^\w+$")], ...], BeforeValidator(listed)]


class SandboxSettings(Section):
    enabled: bool = True
    """Whether the kernel confines evaluated code. The limits hold either way."""
    required: bool = False
    """Refuse to run where the kernel cannot enforce everything, rather than warn."""
    network: bool = False
    """Let evaluated code use the network."""
    gpu: bool = False
    """Let evaluated code use the GPUs."""
    read: Paths = ()
    """Further files and folders that the evaluator may read."""
    write: Paths = ()
    """Further files and folders that the evaluator may read and write, such as a cache."""
    share: Paths = ()
    """What a candidate run by `evoalloc.kit.call` may read too: paths in the problem, or absolute ones."""
    env: Names = ()
    """Names of environment variables to pass on. Candidates can read them too."""
    processes: Count = 512
    """Processes and threads that one evaluation may have at once."""
    file_mb: Count = 1024
    """Size of the largest file that an evaluation may write."""
    scratch_mb: Count = 4096
    """Total size of what one evaluation may write in its scratch folder."""
