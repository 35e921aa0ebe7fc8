"""The sections `evaluation`, `sandbox` and `dask`: how, under what limits and where evaluators run."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue

from evoalloc_core.settings.base import Command, Count, Duration, Natural, Number, Positive, Section, listed
from evoalloc_core.settings.objectives import Constraints, Objectives


def _with_a_group(pattern: str | None) -> str | None:
    try:
        if pattern is None or re.compile(pattern).groups:
            return pattern
    except re.error as error:
        raise ValueError(f"this is no regular expression: {error}") from None
    raise ValueError(r"put the number in brackets, as in 'accuracy=(\S+)'")


def _aggregate(name: str) -> str:
    return name.lower() if name.lower() in ("mean", "geomean", "median", "min", "max", "p95") else name


StepKind = Literal["cases", "curve"]


class EvaluationSettings(Section):
    timeout: Duration = 60
    """Deadline for one call of the evaluator: one instance, or the whole of `evaluate`."""
    memory_mb: Count = 4096
    """Memory that one evaluation may use."""
    price: Annotated[Number, Field(ge=0, le=1e6)] | None = None
    """US dollars for an hour of one worker. It counts toward `max_cost`, and lets the allocator weigh work
    against proposals in dollars."""
    python: str | None = None
    """The interpreter, or virtual environment, that runs the evaluator. Default: EvoAlloc's own."""
    spread: bool = True
    """Whether idle workers may take over some of a candidate's instances. Turn it off if results depend on
    which instances ran before in the same process."""
    repeats: Count = 1
    """How many times a full evaluation runs each instance. With `evaluation.timing`, 1 stands for 24, or
    for as few as 6 if there are many instances."""
    noisy: bool | None = None
    """Whether scores vary by chance. Default: if a repeat of the seed differs; false under the preset."""
    objective: str | None = None
    """The key of the evaluator's result that holds the score. Default: `score`, else `combined_score`."""
    objectives: Objectives = Field(default_factory=dict)
    """[Several objectives](objectives.md), such as `{accuracy: maximize, seconds: minimize}`. The first is
    the score, and sets `evaluation.objective` and `direction`. At most 6."""
    constraints: Constraints = ()
    """[Bounds on the evaluator's metrics](objectives.md#constraints), such as `memory_mb <= 512`. A candidate
    that breaks one gets no score."""
    command: Command = ()
    """An evaluator that prints JSON, as arguments. `{program}`, `{instance}` and `{python}` are filled in."""
    instances: Annotated[tuple[JsonValue, ...], Field(max_length=100_000)] = ()
    """With a command, the values of `{instance}`. It is run once for each."""
    arguments: dict[str, JsonValue] = Field(default_factory=dict)
    """Keyword arguments for `evaluate` and its stages, or further flags for a ShinkaEvolve script."""
    gate: Command = ()
    """A command that each candidate must pass first, such as a build or tests. Its files are there for the
    evaluator. `{program}` and `{python}` are filled in."""
    aggregate: Annotated[str, Field(pattern=r"^\w+$"), AfterValidator(_aggregate)] = "mean"
    """How instances become a score: `mean`, `geomean`, `median`, `min`, `max`, `p95`, or the name of a
    function in the evaluator that takes the list of their results."""
    steps: StepKind = "cases"
    """With `cases`, each of the evaluator's steps scores another case. With `curve`, the score so far."""
    progress: Annotated[str | None, AfterValidator(_with_a_group)] = None
    """A regular expression whose first group, in each line of output that it is found in, is a step."""
    timing: bool = False
    """Whether the score is a run time, or a rate, to be [measured beside the best program's](timing.md)."""
    stages: Natural | None = None
    """How many of `evaluate_stage1`, `evaluate_stage2` and so on to use. Default: all. With 0, `evaluate`."""
    stage_work: tuple[Positive, ...] = ()
    """What each stage costs, in any unit. Default: its time on the seed."""
    thresholds: tuple[Number, ...] = ()
    """The score with which a fixed cascade lets a candidate past each stage."""
    split_runs: bool = True
    """Whether a ShinkaEvolve script's repeated runs become instances, where their aggregate is a mean."""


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


def _address(text: str | None) -> str | None:
    if not text:
        return None
    match = re.fullmatch(r"(?:[a-z]+://)?[\w.:\[\]-]+:(\d{1,5})", text)
    if not match or not 0 < int(match[1]) < 2**16:
        raise ValueError("expected a scheduler's address, such as tcp://host:8786")
    return text


class DaskSettings(Section):
    address: Annotated[str | None, AfterValidator(_address)] = None
    """The scheduler of the cluster that evaluates. With none, this machine does."""
    resources: dict[str, Positive] = Field(default_factory=dict)
    """The worker resources that each evaluation needs, such as `GPU: 1`."""
    wait: Duration = 60
    """How long the cluster may be without a usable worker before the run stops."""
