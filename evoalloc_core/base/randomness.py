"""Derived randomness: no generator is shared, so no result depends on timing or on interruptions."""

import random


def derive(seed: int, generation: int, slot: int, purpose: str) -> random.Random:
    """The generator for one purpose in one slot of one generation."""
    return random.Random(f"{seed}/{generation}/{slot}/{purpose}")
