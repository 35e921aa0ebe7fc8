"""Rules of thumb for reading a control chart."""

import itertools
import math


# EVOLVE-BLOCK-START
def diagnose(
    readings: list[float],
    spread: float,
    peak: float,
    drift: float,
    step: float,
    widening: float,
    lag1: float,
    lag6: float,
    kurtosis: float,
) -> str:
    """The name of the chart's pattern.

    `spread` is the standard deviation, and `peak` the largest distance from the mean. `drift` is the size of
    the change along a fitted line, and `step` the largest gap between the means before and after a point.
    `widening` is the spread of the second half over that of the first. `lag1` and `lag6` are
    autocorrelations, and `kurtosis` is 3 for a normal distribution.
    """
    if peak > 3.0:
        return "spike"
    if drift > 2.0:
        return "trend"
    if step > 1.0:
        return "shift"
    if lag6 < -0.5:
        return "cycle"
    if lag1 < -0.5:
        return "alternation"
    if lag1 > 0.5:
        return "wandering"
    if widening > 2.0:
        return "widening"
    if kurtosis < 2.0:
        return "mixture"
    if spread < 0.5:
        return "hugging"
    return "normal"


# EVOLVE-BLOCK-END


def read(readings: list[float]) -> str:
    """Summarise a chart, and diagnose it."""
    size, mean = len(readings), sum(readings) / len(readings)
    centred = [reading - mean for reading in readings]
    squares = [value * value for value in centred]
    total, before = sum(squares), list(itertools.accumulate(centred))
    times = [time - (size - 1) / 2 for time in range(size)]
    slope = sum(time * centred[n] for n, time in enumerate(times)) / sum(time * time for time in times)
    return diagnose(
        readings,
        spread=math.sqrt(total / size),
        peak=math.sqrt(max(squares)),
        drift=abs(slope) * size,
        step=max(abs(before[n - 1]) * size / (n * (size - n)) for n in range(10, size - 9)),
        widening=math.sqrt(sum(squares[size // 2 :]) / sum(squares[: size // 2])),
        lag1=sum(centred[n] * centred[n - 1] for n in range(1, size)) / total,
        lag6=sum(centred[n] * centred[n - 6] for n in range(6, size)) / total,
        kurtosis=size * sum(square * square for square in squares) / total**2,
    )
