"""26 circles in the unit square."""

import math


# EVOLVE-BLOCK-START
def layout() -> list[tuple[float, float, float]]:
    """The x, y and wished-for radius of each circle: five rows, bunched in the middle of the square."""
    circles = [(0.2 + 0.15 * i, 0.16, 0.1) for i in range(5)]
    circles += [(0.2 + 0.15 * i, 0.33, 0.1) for i in range(5)]
    circles += [(0.15 + 0.14 * i, 0.5, 0.1) for i in range(6)]
    circles += [(0.2 + 0.15 * i, 0.67, 0.1) for i in range(5)]
    circles += [(0.2 + 0.15 * i, 0.84, 0.1) for i in range(5)]
    return circles


# EVOLVE-BLOCK-END


def pack() -> list[list[float]]:
    """The [x, y, radius] of each circle of the layout, with the radii made to fit."""
    circles = layout()
    # A centre outside the square wraps around: pushed back to the edge, several could land on one spot.
    centres = [(max(x % 1, 0.001), max(y % 1, 0.001)) for x, y, _ in circles]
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
