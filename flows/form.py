"""The fields of the deployments' forms, and the settings that they give."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from prefect.blocks.system import Secret
from pydantic import Field, WithJsonSchema

from evoalloc_core.base.errors import BadInput
from evoalloc_core.settings.layers import Layer
from evoalloc_core.settings.models import KEY_VARIABLE
from storage.store import Store

# Prefect draws a union with None as a pair of tabs. These are plain boxes that may stay empty.
Float = Annotated[float | None, WithJsonSchema({"type": "number"})]
Int = Annotated[int | None, WithJsonSchema({"type": "integer"})]

ProblemField = Annotated[
    str,
    Field(
        description="A built-in problem, or the path of a problem folder. To name the run, use run_id below."
    ),
]
Model = Annotated[str, Field(description="A LiteLLM name, such as openai/gpt-5-mini. Blank: no model.")]
AllocatorField = Annotated[
    str, Field(description="Who decides on evaluation. Blank: evoalloc with a model, else learned.")
]
Work = Annotated[
    Float, Field(description="Work, in full evaluations. With no limit: 100, or 20 for a coding agent.")
]
Seed = Annotated[Int, Field(description="Decides every random choice. Blank: a new one for each run.")]
RunName = Annotated[
    str,
    Field(
        description="Names the run, in place of the Run Name above. Blank: a fresh name each time. "
        "A run that exists gets the budget as a further one."
    ),
]
ExistingRun = Annotated[
    str, Field(description="The name of the run to continue. It takes the place of the Run Name above.")
]
NewModel = Annotated[str, Field(description="Another LiteLLM model to go on with. Blank: the run's own.")]
TotalBudget = Annotated[Float, Field(description="A new total of work, in full evaluations.")]
Address = Annotated[str, Field(description="Where the model is served. Blank: the provider's own address.")]
FullEvals = Annotated[Int, Field(description="Limit on the run's full evaluations.")]
MaxCandidates = Annotated[Int, Field(description="Limit on the candidates that the run proposes.")]
MaxTokens = Annotated[Int, Field(description="Limit on the run's tokens, over all models.")]
MaxCost = Annotated[Float, Field(description="Limit in US dollars, on models and any priced workers.")]
MaxTime = Annotated[str, Field(description="Limit on the run's time, such as 90s, 30m or 2h.")]
Target = Annotated[Float, Field(description="Stop at this score.")]
Patience = Annotated[Int, Field(description="Stop after this many generations with no new best.")]
Lag = Annotated[
    str,
    Field(
        description="auto keeps the workers busy; with 0, a run repeats exactly; 1 to 16 lets that many "
        "generations run ahead. Blank: auto for a new run with max_time, else 0 or the run's own."
    ),
]
Dask = Annotated[str, Field(description="The address of a Dask scheduler, to evaluate on its cluster.")]
Config = Annotated[
    str,
    Field(description="The path of a YAML file of settings, or of another tool's config. Other fields win."),
]
Assignments = Annotated[
    str, Field(description="Any settings, one key=value a line, such as evaluation.timeout=30.")
]
StorePath = Annotated[
    str,
    Field(description="Where runs are kept. Blank: the store that this UI or the worker was started with."),
]
SecretName = Annotated[
    str, Field(description="The name of a Secret block that holds the model's key. Never type a key here.")
]

SteeredRun = Annotated[
    str, Field(description="The name of the run to steer. Fill in any of the fields below.")
]
Hint = Annotated[
    str,
    Field(description="What the proposers are told from the next generation on. 2,000 characters in all."),
]
ReplaceHints = Annotated[bool, Field(description="Withdraw the earlier hints. With no hint, only do that.")]
ProgramText = Annotated[
    str, Field(description="The whole text of a program of yours, to be evaluated in full.")
]
ProgramFile = Annotated[
    str, Field(description="Or the path of its file or folder, on the machine that runs this deployment.")
]
PauseField = Annotated[bool, Field(description="Stop the run once what is in flight is stored.")]

_NOT_SETTINGS = ("problem", "run_id", "config", "settings", "store", "secret")


class Form:
    """A filled form. Its values are checked as settings are, so that errors read the same everywhere."""

    def __init__(self, fields: Mapping[str, object]) -> None:
        texts = {name: str(value).strip() for name, value in fields.items() if value is not None}
        self._given = {name: text for name, text in texts.items() if text}

    def text(self, name: str) -> str:
        return self._given.get(name, "")

    def is_ticked(self, name: str) -> bool:
        return self.text(name).lower() == "true"

    def store(self) -> Store:
        return Store.locate(Path(self._given["store"]) if "store" in self._given else None)

    def config(self) -> Path | None:
        return Path(self._given["config"]).expanduser() if "config" in self._given else None

    def layers(self) -> list[Layer]:
        """The settings. A Secret's keys go to the environment, and only their names into the settings."""
        values: dict[str, Any] = {k: v for k, v in self._given.items() if k not in _NOT_SETTINGS}
        keys = _keys_in(self._given["secret"]) if "secret" in self._given else {}
        os.environ.update(keys)
        if KEY_VARIABLE in keys and "model" in values:
            values["model"] = {"name": values["model"], "api_key_env": KEY_VARIABLE}
        return [
            *(Layer("The form", {name: value}) for name, value in values.items()),
            *(_assignment(line) for line in self.text("settings").splitlines() if line.strip()),
        ]


def _assignment(line: str) -> Layer:
    try:
        return replace(Layer.from_assignment(line), source="The field `settings`")
    except BadInput:
        raise BadInput("The field `settings` takes one key=value a line, such as workers=2.") from None


def _keys_in(block: str) -> dict[str, str]:
    """Environment variables, from a block that holds one key or a JSON object of them."""
    try:
        value = Secret.load(block).get()  # type: ignore[union-attr]
    except ValueError:
        # The name is not repeated: it may be a key, typed by mistake.
        raise BadInput(
            "The field `secret` names no Secret block. Create one under Blocks, and give its name."
        ) from None
    keys = value if isinstance(value, dict) else {KEY_VARIABLE: value}
    if not all(name.isidentifier() and isinstance(key, str) for name, key in keys.items()):
        raise BadInput(f'The Secret {block} must hold a key, or JSON such as {{"OPENAI_API_KEY": "..."}}.')
    return keys
