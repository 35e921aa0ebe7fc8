"""The built-in mutator: small random edits to any Python program, with no model."""

from evoalloc_core.proposal.mutators.syntax.mutation import Mutation, mutate

__all__ = ["Mutation", "mutate"]
