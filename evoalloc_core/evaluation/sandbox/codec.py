"""Plain data as JSON. Decoding builds only the types named here, so it runs none of the sender's code."""

from __future__ import annotations

import base64
import importlib
import json
from collections.abc import Callable, Mapping
from typing import Any

_SCALARS = frozenset([type(None), bool, int, float, str])
_NUMERIC_KINDS = "biufc"


def encode(value: object) -> bytes:
    """One line. Raises `TypeError` for what is not plain data."""
    return json.dumps(_tagged(value)).encode() + b"\n"


def decode(line: bytes) -> Any:
    """Raises `ValueError` for what `encode` did not write."""
    try:
        return json.loads(line, object_hook=_untagged)
    except (TypeError, KeyError, OverflowError, RecursionError, SyntaxError) as error:
        raise ValueError(str(error)) from None


def _tagged(value: Any) -> object:
    if value is None or isinstance(value, (int, float, str)):
        return value
    if isinstance(value, list):
        return [item if type(item) in _SCALARS else _tagged(item) for item in value]
    if isinstance(value, Mapping):
        return {"dict": [[_tagged(key), _tagged(item)] for key, item in value.items()]}
    for kind in (tuple, set, frozenset):
        if isinstance(value, kind):
            return {kind.__name__: _tagged(list(value))}
    if isinstance(value, (bytes, bytearray)):
        return {"bytes": base64.b64encode(value).decode()}
    if isinstance(value, complex):
        return {"complex": [value.real, value.imag]}
    if type(value).__name__ == "ndarray" and value.dtype.kind in _NUMERIC_KINDS:
        return {"array": [value.dtype.str, list(value.shape), _tagged(value.tobytes())]}
    if hasattr(value, "tolist") and type(listed := value.tolist()) is not type(value):
        return _tagged(listed)
    raise TypeError(
        f"a {type(value).__name__} cannot pass between processes: "
        "use numbers, text, bytes, lists, tuples, sets, dicts and numpy arrays"
    )


def _array(parts: list[Any]) -> object:
    name, shape, content = parts
    numpy = importlib.import_module("numpy")
    if numpy.dtype(name).kind not in _NUMERIC_KINDS:
        raise ValueError("an array of something other than numbers")
    return numpy.frombuffer(content, name).reshape(shape).copy()


_BUILDERS: dict[str, Callable[[Any], object]] = {
    "dict": dict,
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "bytes": base64.b64decode,
    "complex": lambda parts: complex(*parts),
    "array": _array,
}


def _untagged(tagged: dict[str, Any]) -> object:
    ((tag, content),) = tagged.items()
    return _BUILDERS[tag](content)
