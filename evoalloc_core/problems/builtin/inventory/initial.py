"""A reordering rule for perishable goods."""


# EVOLVE-BLOCK-START
def reorder(
    stock: float,
    expiring: float,
    in_transit: float,
    forecast: float,
    deviation: float,
    lead_time: float,
    shelf_life: float,
    margin: float,
) -> float:
    """How many units to order this morning, before the day's demand is known.

    `stock` is on the shelf, and `expiring` is the part of it that is thrown away tonight unless it sells.
    `forecast` is a moving average of daily demand, and `deviation` one of its absolute error.
    `lead_time` and `shelf_life` are in days. `margin` is the share of the price that is profit.
    """
    target = forecast * (lead_time + 1.0)
    return target - stock - in_transit


# EVOLVE-BLOCK-END


def run_shop(demands: list[int], usual: int, lead_time: int, shelf_life: int, margin: float) -> list[int]:
    """Each day's order, in whole units and at most ten days' usual demand."""
    batches = [0] * (shelf_life + lead_time - 1)  # oldest first: those on the shelf, then those in transit
    forecast, deviation, orders = float(usual), 0.0, []
    for demand in demands:
        stock, in_transit = float(sum(batches[:shelf_life])), float(sum(batches[shelf_life:]))
        wish = reorder(
            stock, float(batches[0]), in_transit, forecast, deviation, lead_time, shelf_life, margin
        )
        orders.append(round(min(max(wish, 0), 10 * usual)))
        deviation += 0.1 * (abs(demand - forecast) - deviation)
        forecast += 0.2 * (demand - forecast)
        for age in range(shelf_life):
            if batches[age] >= demand:
                batches[age] -= demand
                break
            demand, batches[age] = demand - batches[age], 0
        batches = [*batches[1:], orders[-1]]
    return orders
