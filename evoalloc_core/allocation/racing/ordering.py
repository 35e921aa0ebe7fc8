"""How an edit's effects on different instances go together, and so which tell most about the mean."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

COMMON = 0.75
"""The variance of the part of an edit's effect that all instances share, against 1 for the rest."""
SHARED = 0.5
"""The share of that rest which an instance has in common with those like it."""
PROFILE_REACH = 0.5
"""How far likeness reaches, as a share of the median distance between instances' scores."""
LIST_REACH = 0.04
"""How far it reaches along the list of instances, as a share of its length."""
EVEN = 0.25
"""This much of the variance is spread evenly, as an instance that has never moved still may."""
PRIOR_EDITS = 10
"""What is assumed of an instance counts as much as its record over this many edits."""


def covariance_of(scores: Floats, differences: Floats, places: Floats) -> tuple[Floats, Floats]:
    """The covariance of an edit's effects on the instances, and the relative size of the effect on each.

    `scores` and `differences` from the parent have a row for each known program. `places` are the instances'
    places in their list, from 0 to 1. Instances are alike if programs have scored alike on them, and more so
    if they are also neighbours. The differences' own covariance is only added to that: alone, from a few
    dozen programs, it is overconfident.
    """
    centred = scores - scores.mean()
    products = centred.T @ centred
    squares = np.diag(products)
    distance = np.sqrt(np.maximum(squares[:, None] + squares - 2 * products, 0))
    by_profile = np.exp(-distance / (PROFILE_REACH * (np.median(distance) or distance.max() or 1)))
    by_list = np.exp(-np.abs(places[:, None] - places) / LIST_REACH)
    correlation = COMMON + SHARED * by_profile * (1 + by_list) / 2 + (1 - SHARED) * np.eye(len(places))

    count, variance = len(differences), np.ones(len(places))
    shapes = differences / np.sqrt((differences**2).mean(axis=1, keepdims=True))
    if count:
        own = (shapes**2).mean(axis=0)
        likes = by_profile**2 @ own / (by_profile**2).sum(axis=1)
        variance = EVEN + (1 - EVEN) * (count * own + PRIOR_EDITS * likes) / (count + PRIOR_EDITS)
    sizes = np.sqrt(variance)
    return correlation * np.outer(sizes, sizes) + SHARED * shapes.T @ shapes / (count + PRIOR_EDITS), sizes


def most_telling_first(covariance: Floats, favour: Floats) -> list[int]:
    """Each next instance explains most of what is still unknown of the sum, weighted by its `favour`."""
    size = len(covariance)
    factor, order, unseen = np.zeros((size, size)), list[int](), np.ones(size, dtype=bool)
    variance, with_sum = np.diag(covariance).copy(), covariance.sum(axis=1)
    for step in range(size):  # a Cholesky decomposition with that pivot
        telling = favour * with_sum**2 / np.maximum(variance, 1e-9)
        order.append(chosen := int(np.argmax(np.where(unseen, telling.round(9), -1))))
        unseen[chosen] = False
        left = covariance[chosen] - factor[:step, chosen] @ factor[:step]
        factor[step] = row = left / np.sqrt(variance[chosen])
        variance -= row**2
        with_sum -= row * row.sum()
    return order
