"""A recipe for training a small network: its first weights, learning rate, update rule and input noise."""

import itertools

import numpy as np
from numpy import maximum as max, minimum as min  # noqa: F401 - for rules, which are applied to whole arrays


# EVOLVE-BLOCK-START
def initial_scale(inputs: float) -> float:
    """The standard deviation of the first weights of a layer with this many inputs."""
    return 0.1


def learning_rate(done: float, left: float) -> float:
    """`done` is the share of the training that is over, and `left` is the rest."""
    return 0.1


def update(gradient: float, mean: float, size: float, weight: float) -> float:
    """A weight falls by this times the learning rate.

    `mean` and `size` are the running mean and root mean square of its gradient.
    """
    return gradient


def input_noise(done: float, left: float) -> float:
    """The standard deviation of the noise that is added to the training inputs."""
    return 0.05


# EVOLVE-BLOCK-END


def train_epoch(
    state: np.ndarray | None, x: np.ndarray, labels: np.ndarray, widths: list[int], epoch: int, epochs: int
) -> np.ndarray:
    """The state after one more pass. Its rows: the weights, and their gradients' mean and mean square."""
    random = np.random.RandomState(epoch)
    state = _first_state(widths, random) if state is None else state.copy()
    weights, mean, square = state
    gradient = np.zeros_like(weights)
    layers, slopes = _layers(weights, widths), _layers(gradient, widths)
    batches = random.permutation(len(x)).reshape(-1, 128)
    noises = random.standard_normal((*batches.shape, widths[0])).astype(np.float32)
    with np.errstate(all="ignore"):
        for number, (batch, noise) in enumerate(zip(batches, noises, strict=True)):
            done = (epoch + (number + 0.5) / len(batches)) / epochs
            blurred = x[batch] + float(input_noise(done, 1 - done)) * noise
            _backpropagate(layers, slopes, blurred, labels[batch])
            gradient += 1e-12  # or an idle unit's running means fade into subnormal numbers, which are slow
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient * gradient - square)
            size = np.sqrt(square) + 1e-8
            weights -= float(learning_rate(done, 1 - done)) * update(gradient, mean, size, weights)
    return state


def _first_state(widths: list[int], random: np.random.RandomState) -> np.ndarray:
    count = sum((inputs + 1) * outputs for inputs, outputs in itertools.pairwise(widths))
    state = np.zeros((3, count), np.float32)
    for layer in _layers(state[0], widths):
        layer[:-1] = initial_scale(len(layer) - 1.0) * random.standard_normal(layer[:-1].shape)
    return state


def _layers(weights: np.ndarray, widths: list[int]) -> list[np.ndarray]:
    """Views of the weights: a matrix for each layer, whose last row is the biases."""
    ends = np.cumsum([(inputs + 1) * outputs for inputs, outputs in itertools.pairwise(widths)])
    return [part.reshape(-1, n) for part, n in zip(np.split(weights, ends[:-1]), widths[1:], strict=True)]


def _backpropagate(
    layers: list[np.ndarray], slopes: list[np.ndarray], x: np.ndarray, labels: np.ndarray
) -> None:
    """Fill `slopes` with the gradient of the batch's mean cross-entropy."""
    inputs = [x]
    for layer in layers[:-1]:
        inputs.append(np.maximum(inputs[-1] @ layer[:-1] + layer[-1], 0))
    logits = inputs[-1] @ layers[-1][:-1] + layers[-1][-1]
    error = np.exp(logits - logits.max(axis=1, keepdims=True))
    error /= error.sum(axis=1, keepdims=True)
    error[np.arange(len(x)), labels] -= 1
    error /= len(x)
    for layer, slope, below in zip(layers[::-1], slopes[::-1], inputs[::-1], strict=True):
        slope[:-1], slope[-1] = below.T @ error, error.sum(axis=0)
        if below is not x:
            error = (error @ layer[:-1].T) * (below > 0)
