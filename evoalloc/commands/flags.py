"""The arguments and flags that commands share, each declared once."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from evoalloc_core.settings.layers import Layer

# Values stay text here, so that the settings read `1e6` and `30s` as they do in a file.
FLAGS = {
    "model": ("NAME", "A LiteLLM model that proposes; repeatable. Default: the built-in mutator."),
    "api_base": ("URL", "Where the models are served."),
    "allocator": ("NAME", "Who decides on evaluation. Default: evoalloc with a model, else learned."),
    "preset": ("NAME", "`paper` pins the published method."),
    "seed": ("N", "Decides every random choice. Default: drawn, and stored."),
    "seed_from": ("RUN", "Also start from this earlier run's best programs."),
    "learn_from": ("RUN", "Start the allocator from this earlier run's strategy and experiences."),
    "workers": ("N", "Evaluations at once. Default: one for each processor."),
    "dask": ("ADDRESS", "Evaluate on the cluster of this Dask scheduler. Empty: on this machine."),
    "generation_size": ("N", "Proposals in a generation. Default: 8."),
    "lag": (
        "N",
        "Generations to run ahead, or auto for busy workers. Default: 0, auto with --max-time.",
    ),
    "budget": ("WORK", "Limit on work, in full evaluations. With no limit: 100, or 20 for a coding agent."),
    "full_evals": ("N", "Limit on the number of full evaluations."),
    "max_candidates": ("N", "Limit on proposals. Default: 20 times the budget, or fewer with a model."),
    "max_tokens": ("N", "Limit on the tokens of all models."),
    "max_cost": ("USD", "Limit on what models cost, and workers with evaluation.price."),
    "max_time": ("TIME", "Limit on running time, such as 90s, 30m or 2h."),
    "target": ("SCORE", "Stop at this score."),
    "patience": ("N", "Stop after this many generations with no new best."),
    "config": ("FILE", "A YAML file of settings, over the problem's own."),
    "set": ("KEY=VALUE", "Any setting, such as evaluation.timeout=30; repeatable."),
}
_REPEATABLE = ("model", "set")


class Flags:
    """The settings flags that were given."""

    def __init__(self, given: dict[str, Any]) -> None:
        self._given = {name: value for name, value in given.items() if value is not None}

    @property
    def config(self) -> Path | None:
        return Path(self._given["config"]) if "config" in self._given else None

    def files(self) -> list["Layer"]:
        from evoalloc_core.problems.prepare import changes_in

        return [changes_in(self.config)] if self.config else []

    def layers(self) -> list["Layer"]:
        from evoalloc_core.settings.layers import Layer

        named = {name: value for name, value in self._given.items() if name not in ("config", "set")}
        return [
            *(Layer(_spelled(name), {name: value}) for name, value in named.items()),
            *map(Layer.from_assignment, self._given.get("set", ())),
        ]


def with_flags(
    *, without: tuple[str, ...] = (), hidden: tuple[str, ...] = ()
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Replace a command's `flags` parameter by an option for each of `FLAGS`. Help omits the `hidden`."""
    names = [name for name in FLAGS if name not in without]
    options = [_option(name, name in hidden) for name in names]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def collect(**arguments: Any) -> None:
            flags = Flags({name: arguments.pop(name) for name in names})
            command(flags=flags, **arguments)

        parameters: list[inspect.Parameter] = []
        for parameter in inspect.signature(command).parameters.values():
            found = options if parameter.name == "flags" else [parameter]
            parameters += [each.replace(kind=inspect.Parameter.KEYWORD_ONLY) for each in found]
        collect.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        collect.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return collect

    return decorate


def _option(name: str, hidden: bool) -> inspect.Parameter:
    metavar, text = FLAGS[name]
    option = typer.Option(_spelled(name), metavar=metavar, help=text, show_default=False, hidden=hidden)
    annotation = Annotated[list[str] | None, option] if name in _REPEATABLE else Annotated[str | None, option]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _spelled(name: str) -> str:
    return "--" + name.replace("_", "-")


StoreOption = Annotated[
    Path | None,
    typer.Option(
        "--store",
        metavar="DIR",
        help="Where runs are kept. Default: $EVOALLOC_STORE, else ~/.evoalloc.",
        show_default=False,
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object, and nothing else.")]
RunArgument = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, as `evoalloc runs` lists it.")]
