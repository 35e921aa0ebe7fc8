"""The model that evaluated code may ask, and the questions that it is set."""

from evoalloc_core.settings.base import Count, Section


class SolverSettings(Section):
    enabled: bool = False
    """Whether the problem needs `evoalloc.kit.solver`. A run with no model for it is refused."""
    model: str | None = None
    """The model that evaluated code asks. Default: the first of `models`."""
    max_calls: Count = 16
    """Calls of the solver in one run of one instance."""
    max_prompt_characters: Count = 32_000
    """The size of one call's prompt and system text together."""
    max_tokens: Count = 4096
    """The longest reply. A call may ask for less."""


class QuestionSettings(Section):
    file: str | None = None
    """Questions with integer answers, as JSON Lines, CSV or Parquet. They replace the problem's instances."""
    holdout: str | None = None
    """A second such file, which the search never uses. Without it, `questions.file` has no holdout."""
