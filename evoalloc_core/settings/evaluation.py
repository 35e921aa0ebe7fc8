"""How evaluators are run."""

from evoalloc_core.settings.base import Count, Duration, Section


class EvaluationSettings(Section):
    timeout: Duration = 60
    """Deadline for one call of the evaluator: one instance, or the whole of `evaluate`."""
    memory_mb: Count = 4096
    """Memory that one evaluation may use."""
    python: str | None = None
    """The interpreter, or virtual environment, that runs the evaluator. Default: EvoAlloc's own."""
    repeats: Count = 1
    """How many times a full evaluation runs each instance."""
    objective: str | None = None
    """The key of the evaluator's result that holds the score. Default: `score`, else `combined_score`."""
