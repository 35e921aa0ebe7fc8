"""26 circles in the unit square."""

import math


# EVOLVE-BLOCK-START
def layout() -> list[tuple[float, float, float]]:
    """The x, y and wished-for radius of each circle: one in the middle, two rings, and the corners."""
    circles = [(0.5, 0.5, 0.1)]
    for i in range(7):
        angle = 0.9 * i + 0.1
        circles.append((0.5 + 0.18 * math.cos(angle), 0.5 + 0.18 * math.sin(angle), 0.08))
    for i in range(14):
        angle = 0.44 * i + 0.2
        circles.append((0.5 + 0.34 * math.cos(angle), 0.5 + 0.34 * math.sin(angle), 0.08))
    circles += [(0.06, 0.06, 0.05), (0.94, 0.06, 0.05), (0.06, 0.94, 0.05), (0.94, 0.94, 0.05)]
    return circles


# EVOLVE-BLOCK-END


def pack() -> list[list[float]]:
    """The [x, y, radius] of each circle of the layout, with the radii made to fit."""
    circles = layout()
    centres = [(min(max(x, 0.001), 0.999), min(max(y, 0.001), 0.999)) for x, y, _ in circles]
    walls = [min(x, y, 1 - x, 1 - y) for x, y in centres]
    wishes = [min(max(circle[2], 0.001), wall) for circle, wall in zip(circles, walls, strict=True)]
    neighbours = [
        [(j, math.dist(centre, other)) for j, other in enumerate(centres) if j != i]
        for i, centre in enumerate(centres)
    ]
    # Two circles that would overlap share the distance between them in proportion to their wishes.
    radii = [
        wish * min(1.0, *(distance / (wish + wishes[j]) for j, distance in near))
        for wish, near in zip(wishes, neighbours, strict=True)
    ]
    for i, near in enumerate(neighbours):
        radii[i] = min(walls[i], *(distance - radii[j] for j, distance in near))
    # The check is exact, so leave room for rounding.
    return [[x, y, radius - 1e-12] for (x, y), radius in zip(centres, radii, strict=True)]
