"""Trains a small classifier on generated data, and yields its validation accuracy after each epoch."""

import itertools
from collections.abc import Generator
from typing import Any

import numpy as np

from evoalloc.kit import call

EPOCHS = 24
WIDTHS = [12, 64, 48, 10]  # the features, two hidden layers, and the classes
WEIGHTS = sum((inputs + 1) * outputs for inputs, outputs in itertools.pairwise(WIDTHS))
TRAINING, VALIDATION = 3072, 4000
CLUSTERS = 160
SPREAD = 0.5  # of a cluster, where that of their centres is 1
MISLABELLED = 0.1  # this share of the training labels is drawn at random


def evaluate(program_path: str) -> Generator[float, None, dict[str, Any]]:
    """The candidate is sent only the training data, and returns only weights: it is scored here."""
    training, validation = generate()
    state: Any = None
    for epoch in range(EPOCHS):
        state = call(program_path, "train_epoch", state, *training, WIDTHS, epoch, EPOCHS)
        if fault := _fault(state):
            return {"valid": False, "feedback": f"epoch {epoch + 1}: {fault}"}
        score = accuracy(state[0], *validation)
        yield score
    fitted = accuracy(state[0], *training)
    return {"score": score, "feedback": f"accuracy {score:.1%} in validation, and {fitted:.1%} in training"}


def generate() -> list[tuple[np.ndarray, np.ndarray]]:
    """The inputs and labels for training, then for validation. A class is several clusters of points."""
    random = np.random.RandomState(0)  # the generator whose sequence is the same in every numpy version
    features, classes = WIDTHS[0], WIDTHS[-1]
    centres = random.standard_normal((CLUSTERS, features))
    clusters = random.randint(CLUSTERS, size=TRAINING + VALIDATION)
    x = centres[clusters] + SPREAD * random.standard_normal((len(clusters), features))
    x, labels = x.astype(np.float32), clusters % classes
    wrong = np.flatnonzero(random.random_sample(TRAINING) < MISLABELLED)
    labels[wrong] = random.randint(classes, size=len(wrong))
    return [(x[:TRAINING], labels[:TRAINING]), (x[TRAINING:], labels[TRAINING:])]


def accuracy(weights: np.ndarray, x: np.ndarray, labels: np.ndarray) -> float:
    """Of a network of rectified units. `weights` holds each layer's matrix, and then its biases."""
    with np.errstate(all="ignore"):
        for depth, (inputs, outputs) in enumerate(itertools.pairwise(WIDTHS)):
            matrix, biases, weights = np.split(weights, [inputs * outputs, (inputs + 1) * outputs])
            x = (np.maximum(x, 0) if depth else x) @ matrix.reshape(inputs, outputs) + biases
    return float(np.mean(x.argmax(axis=1) == labels))


def _fault(state: Any) -> str | None:
    if not isinstance(state, np.ndarray) or state.shape != (3, WEIGHTS) or state.dtype != np.float32:
        return f"train_epoch() must return a float32 array of shape (3, {WEIGHTS})"
    return None if np.isfinite(state[0]).all() else "training diverged, and the weights are not finite"
