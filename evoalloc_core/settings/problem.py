"""The sections `problem`, `solver` and `questions`: a problem's files, its model and its questions."""

from pathlib import PurePosixPath
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from evoalloc_core.settings.base import Count, Section, Share, listed


def _inside(name: str) -> str:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.parts or not name.isprintable():
        raise ValueError("expected a path inside the problem's folder, such as src/solver.py")
    return str(path)


Inside = Annotated[str, AfterValidator(_inside)]
ProblemPaths = Annotated[tuple[Inside, ...], BeforeValidator(listed)]


class ProblemSettings(Section):
    files: ProblemPaths = ()
    """The files that evolve as one program, by name or [pattern](problems.md#patterns). The evaluator is
    given the first. Default: `initial.*`."""
    seeds: ProblemPaths = ()
    """Further seeds, by name or pattern: files, or folders that hold other versions of `problem.files`."""
    evaluator: Inside | None = None
    """The evaluator's file. Default: `evaluator.py`, or the peer's name for it."""
    include: ProblemPaths = ()
    """What a run copies [although git ignores it](problems.md#what-git-ignores), by name or pattern."""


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
    """A [table of questions and answers](prompts.md#the-table). They replace the problem's instances."""
    holdout: str | None = None
    """A second such file, which the search never uses."""
    holdout_share: Annotated[Share, Field(lt=1)] = 0
    """Without `questions.holdout`, the share of `questions.file` that is held out."""
    question_column: Annotated[tuple[str, ...], BeforeValidator(listed)] = ()
    """The column, or columns, that make up a question. Default: one of the usual names, such as `input`."""
    answer_column: str | None = None
    """The column of the answers. Default: one of the usual names, such as `label`."""

    @property
    def holdout_file(self) -> str | None:
        """The file that has the holdout's rows, which no proposer may read."""
        return self.holdout or (self.file if self.holdout_share else None)
