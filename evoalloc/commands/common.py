"""The arguments that commands share."""

from pathlib import Path
from typing import Annotated

import typer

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
