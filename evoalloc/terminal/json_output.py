"""What `--json` prints."""

import json
import math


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
