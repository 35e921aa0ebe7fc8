"""Proposals with no model: random edits of the syntax tree."""

from evoalloc_core.models.request import Ask
from evoalloc_core.mutation.mutator import Assignment, Proposal
from evoalloc_core.mutation.syntax import mutate


class BuiltInMutator:
    def propose(self, assignment: Assignment, ask: Ask) -> Proposal:
        partner = next((other.code for other in assignment.inspirations), None)
        mutation = mutate(assignment.parent.code, assignment.rng, partner=partner)
        if mutation is None:
            fault = "the built-in mutator found no Python expression to change; give --model"
            return Proposal(code=None, operator="none", fault=fault)
        return Proposal(code=mutation.code, operator=mutation.operator, description=mutation.description)
