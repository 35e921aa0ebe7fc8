"""Logistic regression that starts from what is believed, and moves as far as the data push it."""

import math

import numpy as np

from evoalloc_core.allocation.racing.ordering import Floats


def sigmoid(odds: float) -> float:
    return (1 + math.tanh(odds / 2)) / 2


def logit(chance: float) -> float:
    chance = min(max(chance, 1e-9), 1 - 1e-9)
    return math.log(chance / (1 - chance))


def fit(features: Floats, offsets: Floats, labels: Floats, spreads: Floats) -> Floats:
    """The most probable coefficients, under a normal prior around 0 with these standard deviations."""
    coefficients, precision = np.zeros(len(spreads)), 1 / spreads**2
    for _ in range(8):
        chances = (1 + np.tanh((offsets + features @ coefficients) / 2)) / 2
        slope = features.T @ (labels - chances) - precision * coefficients
        curvature = (features.T * (chances * (1 - chances))) @ features + np.diag(precision)
        step = np.linalg.solve(curvature, slope)
        largest = float(np.abs(step).max())
        coefficients += step / max(1, largest)  # a full Newton step can overshoot where chances are small
        if largest < 0.02:
            break
    return coefficients
