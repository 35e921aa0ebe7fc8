"""A mutator that proposes what a test lists."""

from evoalloc import Proposal, register_mutator
from tests.support.runs import SEED


class Listed:
    def __init__(self, bodies):
        self.bodies = bodies

    def propose(self, assignment, ask):
        generation, slot = map(int, assignment.candidate_id[1:].split("-"))
        body = self.bodies[(8 * (generation - 1) + slot) % len(self.bodies)]
        return Proposal(code=SEED.replace("return 0.5 * x + 1.0", body), operator="listed")


def listed(*bodies):
    """The settings of a run that proposes these bodies for the seed's `f`, in turn."""
    register_mutator("listed", Listed(bodies))
    return {"mutator": "listed", "max_candidates": len(bodies)}
