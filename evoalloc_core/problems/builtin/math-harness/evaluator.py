"""Scores a scaffold on questions with integer answers. The scaffold is handed the question alone."""

import math
import random
from typing import Any

from evoalloc.kit import call

QUESTIONS = 30
LEVELS = 5


def instances() -> list[dict[str, Any]]:
    return _questions()[:QUESTIONS]


def holdout() -> list[dict[str, Any]]:
    return _questions()[QUESTIONS:]


def evaluate_instance(program_path: str, instance: dict[str, Any]) -> dict[str, Any]:
    """Feedback reaches the proposer, so it tells neither the question nor its answer."""
    given = call(program_path, "answer", instance["question"])
    if given is None:
        return {"score": 0.0, "answered": 0, "feedback": "A question got no answer."}
    if type(given) is not int:
        return {"valid": False, "feedback": f"answer() returned a {type(given).__name__}, not an int."}
    right = given == instance["answer"]
    return {"score": float(right), "answered": 1, "feedback": "" if right else "An answer was wrong."}


def _questions() -> list[dict[str, Any]]:
    """All different. Levels take turns, so that any first few span the range."""
    rng = random.Random(0)
    found: dict[str, dict[str, Any]] = {}
    while len(found) < 2 * QUESTIONS:
        level = len(found) % LEVELS + 1
        question, answer = _KINDS[len(found) // LEVELS % len(_KINDS)](rng, level)
        found.setdefault(question, {"question": question, "answer": answer, "level": level})
    return list(found.values())


def _stock(rng: random.Random, level: int) -> tuple[str, int]:
    count = rng.randint(3, 9**level)
    story = [f"A depot holds {count} crates."]
    for _ in range(2 * level - 1):
        more, fewer, factor = rng.randint(2, 9**level), rng.randint(0, count // 2), rng.randint(2, 9)
        events = [(f"{more} more arrive.", count + more), (f"It ships {fewer} of them.", count - fewer)]
        event, count = rng.choice([*events, (f"Its stock is multiplied by {factor}.", count * factor)])
        story.append(event)
    return " ".join([*story, "How many crates does it hold now?"]), count


def _power(rng: random.Random, level: int) -> tuple[str, int]:
    base, exponent, modulus = (
        rng.randint(2, 5 * level),
        rng.randint(2, 4**level),
        rng.randint(5, 6 + 4**level),
    )
    return f"What is the remainder when {base}^{exponent} is divided by {modulus}?", pow(
        base, exponent, modulus
    )


def _multiples(rng: random.Random, level: int) -> tuple[str, int]:
    top, divisors = rng.randint(4**level, 3 * 5**level), sorted(rng.sample(range(2, 6 + 3 * level), level))
    listed = " or ".join(map(str, divisors))
    count = sum(any(n % divisor == 0 for divisor in divisors) for n in range(1, top + 1))
    return f"How many integers from 1 to {top} are divisible by {listed}?", count


def _divisors(rng: random.Random, level: int) -> tuple[str, int]:
    number = math.prod(rng.choices([2, 3, 5, 7, 11, 13][: level + 2], k=level + 1))
    small = [n for n in range(1, math.isqrt(number) + 1) if number % n == 0]
    total = sum({*small, *(number // n for n in small)})
    return f"What is the sum of the positive divisors of {number}?", total


def _dice(rng: random.Random, level: int) -> tuple[str, int]:
    dice, sides = level + 1, rng.randint(4, 8 + level)
    total = rng.randint(dice + level, dice * sides - level)
    ways = sum(
        (-1) ** over * math.comb(dice, over) * math.comb(total - over * sides - 1, dice - 1)
        for over in range((total - dice) // sides + 1)
    )
    return f"In how many ways can {dice} distinct dice, with faces 1 to {sides}, total {total}?", ways


def _recurrence(rng: random.Random, level: int) -> tuple[str, int]:
    first, second, factor = rng.randint(1, 9), rng.randint(1, 9), rng.randint(2, 2 + level)
    terms = [first, second]
    while len(terms) < 3 * level:
        terms.append(factor * terms[-1] + terms[-2])
    rule = f"a(1) = {first}, a(2) = {second} and a(n) = {factor} a(n-1) + a(n-2)"
    return f"Given {rule}, what is a({len(terms)}) modulo 1000?", terms[-1] % 1000


_KINDS = (_stock, _power, _multiples, _divisors, _dice, _recurrence)
