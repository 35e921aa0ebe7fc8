"""For evaluated code: `call`, `report` and `solver`. See containment.md, steps.md and harnesses.md in docs/.

Inside a run, the fork server supplies these names itself, so the evaluator's interpreter needs no EvoAlloc.
"""

from evoalloc_core.evaluation.sandbox.kit import CandidateError, SolverError, call, report, solver

__all__ = ["CandidateError", "SolverError", "call", "report", "solver"]
