"""For evaluated code: `call`, `report`, `solver` and `exact_match`.

See containment.md, steps.md, harnesses.md and prompts.md in docs/.
Inside a run, the fork server supplies these names itself, so the evaluator's interpreter needs no EvoAlloc.
"""

from evoalloc.operating_system import require_unix

require_unix()

from evoalloc_core.evaluation.sandbox.kit import (  # noqa: E402
    CandidateError,
    SolverError,
    call,
    exact_match,
    report,
    solver,
)

__all__ = ["CandidateError", "SolverError", "call", "exact_match", "report", "solver"]
