"""`evoalloc compare`."""

from typing import Annotated

import typer

from evoalloc.commands.flags import Flags, JsonOption, StoreOption, with_flags
from evoalloc.commands.run import ProblemArgument
from storage.store import Store

AllocatorsOption = Annotated[
    str,
    typer.Option(
        "--allocators",
        metavar="A,B",
        help="The first is the reference. Each may carry settings: learned:allocator.exploration_rate=0.",
    ),
]
SeedsOption = Annotated[
    int, typer.Option("--seeds", metavar="N", min=1, max=1000, help="Runs of each, from --seed or 1 upward.")
]
NameOption = Annotated[
    str | None,
    typer.Option("--run-id", metavar="NAME", help="A name for the comparison. Default: from its settings."),
]


@with_flags(without=("allocator",))
def compare(
    problem: ProblemArgument,
    flags: Flags,
    allocators: AllocatorsOption = "full,learned",
    seeds: SeedsOption = 5,
    name: NameOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compare allocators over seeds. The same command again continues or extends the comparison."""
    from evoalloc.terminal.comparison import run_comparison
    from evoalloc_core.analysis.compare.arms import parse_arms
    from tasks.run.comparing import plan_comparison

    arms, layers = parse_arms(allocators), flags.layers()
    plan = plan_comparison(
        Store.locate(store), problem, arms, seeds, name=name, config=flags.config, flags=layers
    )
    run_comparison(plan, as_json)
