"""Which instances tell most about a candidate's mean, and how to read their results.

A candidate's differences from its parent are taken as Gaussian, with a covariance in which instances are
alike if programs have scored alike on them, or if they are neighbours in the list. The differences' own
empirical covariance is not used: from a few dozen programs it is overconfident, and loses large gains.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

PROFILE_REACH = 0.3
"""How far likeness reaches, as a share of the median distance between instances' scores."""
LIST_REACH = 0.03
"""How far it reaches along the list of instances, as a share of its length."""
BY_PROFILE, BY_LIST, BY_BOTH, OWN, COMMON = 0.23, 0.07, 0.23, 0.47, 0.4
"""Parts of an instance's variance."""
EVEN_SHARE = 0.35
"""This much of the variance is spread evenly, as an instance that has never moved still may."""
SMOOTHING = 10
"""An instance's own variance counts as much as that of its likes after this many programs."""


@dataclass(frozen=True)
class Ordering:
    """Instances in the order in which to run them. Position t of each array is about the t-th of them."""

    order: NDArray[np.intp]
    whitening: Floats
    """Lower triangular. It turns differences into independent residuals of equal variance."""
    weights: Floats
    """What each residual adds to the expected sum of all differences."""
    unexplained: Floats
    """The variance of that sum before each instance is run."""


def order_instances(scores: Floats, differences: Floats, places: Floats, favour: Floats | None) -> Ordering:
    """From programs' scores and their differences from their parents, a row each.

    `places` are the instances' places in their list, from 0 to 1. `favour` weights each one's information;
    without it they run as listed.
    """
    covariance = _covariance(scores, differences, places)
    size = len(covariance)
    factor, order = np.zeros((size, size)), np.zeros(size, dtype=np.intp)
    variance, with_sum, unseen = np.diag(covariance).copy(), covariance.sum(axis=1), np.ones(size, dtype=bool)
    # A Cholesky decomposition that pivots on the instance which explains most of the sum.
    for step in range(size):
        telling = np.ones(size) if favour is None else favour * with_sum**2 / np.maximum(variance, 1e-9)
        order[step] = chosen = int(np.argmax(np.where(unseen, telling.round(9), -1)))
        unseen[chosen] = False
        factor[step] = row = (covariance[chosen] - factor[:step, chosen] @ factor[:step]) / np.sqrt(
            variance[chosen]
        )
        variance -= row**2
        with_sum -= row * row.sum()
    weights = factor.sum(axis=1)
    return Ordering(
        order, np.linalg.inv(factor[:, order].T).astype(float), weights, np.cumsum(weights[::-1] ** 2)[::-1]
    )


def _covariance(scores: Floats, differences: Floats, places: Floats) -> Floats:
    centred = scores - scores.mean()
    products = centred.T @ centred
    squares = np.diag(products)
    distance = np.sqrt(np.maximum(squares[:, None] + squares - 2 * products, 0))
    by_profile = np.exp(-distance / (PROFILE_REACH * (np.median(distance) or distance.max() or 1)))
    by_list = np.exp(-np.abs(places[:, None] - places) / LIST_REACH)

    variance = np.ones(len(places))
    if count := len(differences):
        squared = differences**2
        own = (squared / squared.mean(axis=1, keepdims=True)).mean(axis=0)
        likes = by_profile**2 @ own / (by_profile**2).sum(axis=1)
        variance = EVEN_SHARE + (1 - EVEN_SHARE) * (count * own + SMOOTHING * likes) / (count + SMOOTHING)

    likeness = BY_PROFILE * by_profile + BY_LIST * by_list + BY_BOTH * by_profile * by_list
    correlation: Floats = likeness + OWN * np.eye(len(places)) + COMMON
    return correlation * np.sqrt(np.outer(variance, variance))
