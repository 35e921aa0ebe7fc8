"""What the coding agent is asked: a model's prompt, with the program in files and not in the text."""

import shlex
from dataclasses import replace

from evoalloc_core.base.prompts import Prompts
from evoalloc_core.base.text import duration
from evoalloc_core.programs import blocks
from evoalloc_core.proposal.coding_agent.copy import ProblemCopy
from evoalloc_core.proposal.conditions import Conditions
from evoalloc_core.proposal.mutator import Assignment
from evoalloc_core.proposal.mutators.model import prompt_for
from evoalloc_core.settings.run import Settings

_REPLACEABLE = ("propose_system", "propose_agent", "propose_hints")
"""A user's other templates may ask for a reply with code in it, and leave no place to ask for edits."""


class AgentPrompt:
    def __init__(self, settings: Settings, conditions: Conditions, copy: ProblemCopy) -> None:
        self._settings, self._conditions, self._copy = settings, conditions, copy
        self._prompts = Prompts({name: own for name, own in settings.prompts.items() if name in _REPLACEABLE})

    def render(self, assignment: Assignment) -> tuple[str, str]:
        """The operator that is asked for, and the prompt."""
        settings, files = self._settings, self._copy.files
        system = self._prompts.render(
            "propose_system",
            description=settings.description,
            direction=settings.direction,
            conditions=self._conditions,
            coding_agent=True,
        )
        operator, prompt = prompt_for(self._prompts, files, assignment)
        room = prompt.room(settings.search.context_tokens)
        texts = self._copy.unpack((assignment.broken or assignment.parent).code)
        task = prompt.render(
            room,
            template="propose_agent",
            parent=replace(prompt.variables(room)["parent"], code=""),
            blocks=0,
            bundled=False,
            needed=(),
            operator=operator,
            files={name: blocks.has_markers(text) for name, text in texts.items()},
            whole=self._copy.is_whole,
            gate=shlex.join(
                word.replace("{python}", "python").replace("{program}", files[0])
                for word in settings.evaluation.gate
            ),
            deadline=duration(settings.agent.timeout),
        )
        return operator, f"{system}\n\n{task}"
