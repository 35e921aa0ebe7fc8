"""The section `agent`: a coding agent that proposes."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from evoalloc_core.settings.base import Command, Count, Duration, Positive, Section
from evoalloc_core.settings.models import Dollars
from evoalloc_core.settings.problem import ProblemPaths

_KEY = re.compile(r"--([\w-]+-)?api-key(=.*)?|(--[\w-]+=)?[A-Z_]*(API_KEY|_TOKEN)=[^\s$]+")
_SHELL_AND_FLAGS = re.compile(r"(^|[\s/])(ba|da|k|z|fi)?sh( -\w+)* -\w*c$")


def _takes_a_prompt(command: tuple[str, ...]) -> tuple[str, ...]:
    if any(map(_KEY.fullmatch, command)):
        raise ValueError("settings are stored, so give the agent its key in an environment variable")
    if any("\0" in word for word in command):
        raise ValueError("an argument cannot hold a NUL character")
    if command and not any("{prompt}" in word or "{prompt_file}" in word for word in command[1:]):
        raise ValueError("put {prompt} or {prompt_file} among its arguments, as in `claude -p {prompt}`")
    before_prompts = (" ".join(command[:n]) for n, word in enumerate(command) if "{prompt}" in word)
    if any(map(_SHELL_AND_FLAGS.search, before_prompts)):
        raise ValueError("the shell would run the prompt's text as commands, so use {prompt_file}")
    if any("{files}" in word and word != "{files}" for word in command):
        raise ValueError("{files} becomes an argument for each file, so it must stand alone")
    return command


class AgentSettings(Section):
    command: Annotated[Command, AfterValidator(_takes_a_prompt)] = ()
    """A [coding agent](agents.md) that proposes, as arguments. **It is not in the sandbox.** `{prompt}`,
    `{prompt_file}` and `{files}` are filled in."""
    timeout: Duration = 600
    """Deadline for one call. What it has edited by then is its proposal."""
    concurrency: Annotated[Count, Field(le=256)] = 4
    """Calls that run at once, each in its own copy of the problem."""
    price: Dollars | None = None
    """US dollars for a call that reports no cost. Default: unknown."""
    weight: Positive = 1
    """Multiplies its odds of proposing, beside `models`."""
    share: ProblemPaths = ()
    """If the problem has a holdout: the files, folders or patterns that its copy has besides the program."""
