"""For evaluated code: `call` (docs/containment.md) and `solver` (docs/harnesses.md).

Inside a run, the fork server supplies these names itself, so the evaluator's interpreter needs no EvoAlloc.
"""

from evoalloc_core.evaluation.sandbox.kit import CandidateError, SolverError, call, solver

__all__ = ["CandidateError", "SolverError", "call", "solver"]
