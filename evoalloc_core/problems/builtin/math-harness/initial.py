"""A scaffold around a language model that answers mathematical questions."""

# EVOLVE-BLOCK-START
import re

from evoalloc.kit import solver


def answer(question: str) -> int | None:
    """The question's integer answer, or None to pass."""
    reply = solver(question, system="Solve the problem. End with the answer, an integer.", temperature=0.7)
    numbers = re.findall(r"-?\d{1,30}", reply.replace(",", ""))
    return int(numbers[-1]) if numbers else None


# EVOLVE-BLOCK-END
