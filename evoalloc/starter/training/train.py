"""The seed: a small network, trained by stochastic gradient descent. Only the marked lines may change."""

import numpy as np

from evoalloc.kit import report

EPOCHS, BATCH, HIDDEN = 40, 32, 64


# EVOLVE-BLOCK-START
def initial_scale() -> float:
    """The standard deviation of the first weights."""
    return 0.1


def learning_rate(done: float, left: float) -> float:
    """`done` is the share of the training that is over, and `left` is the rest."""
    return 0.02


def momentum(done: float, left: float) -> float:
    """The share of a weight's last step that is added to its next."""
    return 0.5


# EVOLVE-BLOCK-END


@np.errstate(all="ignore")  # a run that diverges says so once, below
def train(
    x: np.ndarray, y: np.ndarray, x_watched: np.ndarray, y_watched: np.ndarray, x_validation: np.ndarray
) -> np.ndarray:
    """Train on `x` and `y`, report the watched error after each epoch, and predict for `x_validation`."""
    random = np.random.RandomState(0)
    shapes = [(x.shape[1], HIDDEN), (HIDDEN,), (HIDDEN,), (1,)]
    weights = [initial_scale() * random.standard_normal(shape) for shape in shapes]
    velocities = [np.zeros(shape) for shape in shapes]
    for epoch in range(EPOCHS):
        time = epoch / EPOCHS, 1 - epoch / EPOCHS
        rate, kept = learning_rate(*time), momentum(*time)
        for batch in np.array_split(random.permutation(len(x)), len(x) // BATCH):
            slopes = gradients(weights, x[batch], y[batch])
            for weight, velocity, gradient in zip(weights, velocities, slopes, strict=True):
                velocity[:] = kept * velocity - rate * gradient
                weight += velocity
        error = float(np.sqrt(np.mean((forward(weights, x_watched)[1] - y_watched) ** 2)))
        if not error < 100:
            raise ValueError(f"Training diverged in epoch {epoch + 1}.")
        report(error)
    return forward(weights, x_validation)[1]


def forward(weights: list[np.ndarray], x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The hidden layer's activations, and the predictions."""
    inner, inner_bias, outer, outer_bias = weights
    hidden = np.maximum(x @ inner + inner_bias, 0)
    return hidden, hidden @ outer + outer_bias


def gradients(weights: list[np.ndarray], x: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
    """Of half the mean squared error."""
    hidden, predictions = forward(weights, x)
    error = (predictions - y) / len(x)
    back = np.outer(error, weights[2]) * (hidden > 0)
    return [x.T @ back, back.sum(axis=0), error @ hidden, error.sum(keepdims=True)]
