"""For evaluators: run the candidate in a process of its own. docs/containment.md has the details.

Inside a run, the fork server supplies these names itself, so the evaluator's interpreter needs no EvoAlloc.
"""

from evoalloc_core.evaluation.child.kit import CandidateError, call

__all__ = ["CandidateError", "call"]
