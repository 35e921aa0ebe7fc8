"""Scores a reordering rule by the profit of a simulated shop."""

import itertools
import math
import random
from statistics import NormalDist
from typing import Any

from evoalloc.kit import call

DAYS = 1825
USUAL_DEMAND = (4, 15, 60, 250)
SUPPLY = ((1, 2), (1, 5), (3, 3), (4, 7))  # lead time and shelf life, in days
MARGINS = (0.25, 0.6)


def instances() -> list[dict[str, Any]]:
    """What the search is scored on."""
    return _products(first_seed=0)


def holdout() -> list[dict[str, Any]]:
    """The same kinds of product, with other demand."""
    return _products(first_seed=1000)


def evaluate_instance(program_path: str, instance: dict[str, Any]) -> dict[str, Any]:
    """The mean daily profit, at a price of 1. Only the orders are taken from the program."""
    usual, lead_time, shelf_life, margin = (
        instance[k] for k in ("usual", "lead_time", "shelf_life", "margin")
    )
    demands = generate(usual, instance["seed"])
    orders = call(program_path, "run_shop", list(demands), usual, lead_time, shelf_life, margin)
    if type(orders) is not list or len(orders) != DAYS:
        return {"valid": False, "feedback": f"run_shop() must return a list of {DAYS} orders"}
    if any(type(order) is not int or not 0 <= order <= 10 * usual for order in orders):
        return {"valid": False, "feedback": f"each order must be an int from 0 to {10 * usual}"}
    sold, bought = sales(orders, demands, lead_time, shelf_life), sum(orders)
    served, wasted = sold / sum(demands), 1 - sold / bought if bought else 0.0
    return {
        "score": (sold - (1 - margin) * bought) / DAYS,
        "served": served,
        "wasted": wasted,
        "feedback": f"demand {usual}, lead time {lead_time}, shelf life {shelf_life}, margin {margin}: "
        f"{served:.0%} of demand was served, and {wasted:.0%} of the goods were wasted",
    }


def generate(usual: int, seed: int) -> list[int]:
    """Each day's demand. Slow sellers are the more erratic."""
    draw = random.Random(seed).random  # the one method whose sequence is the same in every Python version
    quantile, noise = NormalDist().inv_cdf, math.sqrt(0.05 + 0.3 * draw() + 1 / usual)
    level, demands = 0.0, []
    for _ in range(DAYS):
        level = 0.97 * level + 0.08 * quantile(draw())
        demands.append(round(usual * math.exp(level + noise * quantile(draw()) - noise**2 / 2)))
    return demands


def sales(orders: list[int], demands: list[int], lead_time: int, shelf_life: int) -> int:
    """The units sold in all. A day's order is on sale `lead_time` days later, for `shelf_life` days."""
    left, sold = [0] * lead_time + orders, 0
    for day, demand in enumerate(demands):
        for arrival in range(max(0, day - shelf_life + 1), day + 1):
            taken = min(demand, left[arrival])
            left[arrival], demand, sold = left[arrival] - taken, demand - taken, sold + taken
    return sold


def _products(first_seed: int) -> list[dict[str, Any]]:
    cells = itertools.product(MARGINS, SUPPLY, USUAL_DEMAND)
    return [
        {"usual": usual, "lead_time": lead_time, "shelf_life": shelf_life, "margin": margin, "seed": seed}
        for seed, (margin, (lead_time, shelf_life), usual) in enumerate(cells, first_seed)
    ]
