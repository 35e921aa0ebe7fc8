"""How evaluators are run."""

import shlex
from typing import Annotated

from pydantic import BeforeValidator, Field, JsonValue

from evoalloc_core.settings.base import Count, Duration, Natural, Number, Positive, Section


def _words(value: object) -> object:
    """A command on one line is split as a shell would split it, but no shell runs it."""
    if isinstance(value, str):
        value = shlex.split(value)
        if {"|", "||", "&&", ";", ">", "<"} & set(value):
            raise ValueError("no shell runs the command, so put pipes and sequences in a script")
    if not isinstance(value, list):
        return value
    if any(isinstance(word, dict) for word in value):
        raise ValueError('put each placeholder in quotes, as in "{program}"')
    return [str(word) if type(word) is int else word for word in value]


class EvaluationSettings(Section):
    timeout: Duration = 60
    """Deadline for one call of the evaluator: one instance, or the whole of `evaluate`."""
    memory_mb: Count = 4096
    """Memory that one evaluation may use."""
    python: str | None = None
    """The interpreter, or virtual environment, that runs the evaluator. Default: EvoAlloc's own."""
    spread: bool = True
    """Whether idle workers may take over some of a candidate's instances. Turn it off if results depend on
    which instances ran before in the same process."""
    repeats: Count = 1
    """How many times a full evaluation runs each instance."""
    noisy: bool | None = None
    """Whether scores vary by chance. Default: if a repeat of the seed differs; false under the preset."""
    objective: str | None = None
    """The key of the evaluator's result that holds the score. Default: `score`, else `combined_score`."""
    command: Annotated[tuple[str, ...], BeforeValidator(_words)] = ()
    """An evaluator that prints JSON, as arguments. `{program}`, `{instance}` and `{python}` are filled in."""
    instances: Annotated[tuple[JsonValue, ...], Field(max_length=100_000)] = ()
    """With a command, the values of `{instance}`. It is run once for each."""
    arguments: dict[str, JsonValue] = Field(default_factory=dict)
    """Keyword arguments for `evaluate` and its stages, or further flags for a ShinkaEvolve script."""
    stages: Annotated[Natural, Field(le=3)] = 3
    """How many of `evaluate_stage1` to `evaluate_stage3` to use, if they exist. With 0, `evaluate` is."""
    stage_work: tuple[Positive, ...] = ()
    """What each stage costs, in any unit. Default: its time on the seed."""
    thresholds: tuple[Number, ...] = ()
    """The score with which a fixed cascade lets a candidate past each stage."""
    split_runs: bool = True
    """Whether a ShinkaEvolve script's repeated runs become instances, where their aggregate is a mean."""
