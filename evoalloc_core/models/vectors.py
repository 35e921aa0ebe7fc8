"""Embeddings as text, so that they are journalled and stored as any reply is."""

import base64

import numpy as np
from numpy.typing import ArrayLike, NDArray

Vector = NDArray[np.float32]


def pack(values: ArrayLike) -> str:
    """Base64 of the unit vector, in half precision. Empty if `values` have no direction."""
    try:
        vector = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError):
        return ""
    if vector.ndim != 1 or not 0 < (length := np.linalg.norm(vector)) < np.inf:
        return ""
    return base64.b64encode((vector / length).astype("<f2").tobytes()).decode()


def unpack(text: str) -> Vector:
    vector = np.frombuffer(base64.b64decode(text), dtype="<f2").astype(np.float32)
    vector /= np.linalg.norm(vector)
    return vector
