"""Finds the points that are near each other."""

import math

Point = tuple[float, float]


def close_pairs(points: list[Point], radius: float) -> list[tuple[int, int]]:
    """The sorted pairs of indices `i < j` whose points are at most `radius` apart."""
    width = 40.0 * radius
    strips: dict[int, list[int]] = {}
    for i, (x, _) in enumerate(points):
        strips.setdefault(math.floor(x / width), []).append(i)
    pairs = []
    for strip, members in strips.items():
        for i in members:
            for j in strips.get(strip - 1, []) + members + strips.get(strip + 1, []):
                if math.dist(points[i], points[j]) <= radius and i < j:
                    pairs.append((i, j))
    return sorted(pairs)
