"""Scores a training run by its predictions for a validation set, whose targets the candidate never gets."""

from typing import Any

import numpy as np

from evoalloc.kit import call


def evaluate(program_path: str) -> dict[str, Any]:
    x, y = data(1024, seed=0)
    x_watched, y_watched = data(1024, seed=1)  # for the curve, which only decides whether training goes on
    x_validation, y_validation = data(4096, seed=2)
    # `call` runs the candidate in a process of its own, where it can neither read this file nor fake a score.
    predictions = call(program_path, "train", x, y, x_watched, y_watched, x_validation)
    if not isinstance(predictions, np.ndarray) or predictions.shape != y_validation.shape:
        return {"valid": False, "feedback": f"train() must return an array of shape {y_validation.shape}"}
    return {"score": float(np.sqrt(np.mean((predictions - y_validation) ** 2)))}


def data(size: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Friedman's first regression problem, with features and targets centred. Load your own data here."""
    random = np.random.RandomState(seed)
    x = random.random_sample((size, 10))
    a, b, c, d, e = x.T[:5]
    y = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e + 0.3 * random.standard_normal(size)
    return 2 * x - 1, (y - 14) / 5
