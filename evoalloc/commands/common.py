"""The arguments and output that commands share."""

import json
import math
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


def print_json(value: object) -> None:
    """Print strict JSON."""
    print(json.dumps(jsonable(value), indent=2, allow_nan=False))


def jsonable(value: object) -> object:
    """A value in JSON's own types. NaN and infinity become null, and times ISO 8601."""
    from datetime import date, datetime, time
    from decimal import Decimal

    match value:
        case None | bool() | int() | str():
            return value
        case float() | Decimal():
            return float(value) if math.isfinite(value) else None
        case dict():
            return {str(key): jsonable(item) for key, item in value.items()}
        case list() | tuple():
            return [jsonable(item) for item in value]
        case datetime() | date() | time():
            return value.isoformat()
        case bytes():
            return value.decode(errors="backslashreplace")
    return str(value)
