"""What a faster version must still do."""

import itertools
import math
import random
import unittest

from neighbours import close_pairs


class ClosePairsTests(unittest.TestCase):
    def test_no_points_make_no_pairs(self) -> None:
        self.assertEqual(close_pairs([], 1), [])

    def test_the_radius_itself_is_close(self) -> None:
        self.assertEqual(close_pairs([(0, 0), (9, 9), (-3, 4), (0, 0)], 5), [(0, 2), (0, 3), (2, 3)])

    def test_it_agrees_with_trying_every_pair(self) -> None:
        rng = random.Random(0)
        pairs = list(itertools.combinations(range(100), 2))
        for radius, spread in itertools.product((0.0001, 0.01, 1, 500), (0.5, 5, 50)):
            points = [(rng.uniform(-spread, spread) * radius, rng.random() * radius) for _ in range(100)]
            expected = [(i, j) for i, j in pairs if math.dist(points[i], points[j]) <= radius]
            self.assertTrue(close_pairs(points, radius) == expected, f"wrong pairs for the radius {radius}")
