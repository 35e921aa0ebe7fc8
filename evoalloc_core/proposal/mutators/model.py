"""Proposals from a language model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

from evoalloc_core.base.prompts import Prompts
from evoalloc_core.budget.meter import LimitReached
from evoalloc_core.models.request import Ask, Request
from evoalloc_core.programs.edits import UnusableReply, apply_reply
from evoalloc_core.programs.languages import is_text
from evoalloc_core.programs.outline import interface
from evoalloc_core.proposal.conditions import Conditions
from evoalloc_core.proposal.mutator import Assignment, Proposal
from evoalloc_core.proposal.mutators.prompt import ProposalPrompt
from evoalloc_core.settings.search import SearchSettings

_TROUBLES = {
    "empty": "the reply was empty",
    "truncated": "the reply was cut off at the token limit; write less",
    "overflow": "the program does not fit in the model's context",
    "refused": "the provider refused to answer",
    "timeout": "no reply came in time; raise provider.timeout, or give the model a lower max_tokens",
}


def prompt_for(prompts: Prompts, files: Sequence[str], assignment: Assignment) -> tuple[str, ProposalPrompt]:
    """The operator that an assignment comes to, and its prompt. A repair starts from the broken program."""
    operator: str = assignment.operator
    needed = interface(assignment.parent.code)  # a broken program may have lost them
    if assignment.broken:
        operator = "repair"
        assignment = replace(assignment, parent=assignment.broken, inspirations=(), attempts=(), lessons=())
    if operator == "crossover" and not assignment.inspirations:
        operator = "rewrite"
    return operator, ProposalPrompt(prompts, files, assignment, operator, needed)


class ModelMutator:
    """Asks for an edit, and asks again with the reason if it is of no use."""

    def __init__(
        self,
        *,
        description: str,
        files: Sequence[str],
        direction: Literal["maximize", "minimize"],
        conditions: Conditions,
        prompts: Prompts,
        settings: SearchSettings,
    ) -> None:
        self._files = files
        self._prompts = prompts
        self._settings = settings
        self._system = prompts.render(
            "propose_system", description=description, direction=direction, conditions=conditions
        )

    def propose(self, assignment: Assignment, ask: Ask) -> Proposal:
        if (model := assignment.model) is None:
            raise ValueError("the assignment names no model")
        operator, prompt = prompt_for(self._prompts, self._files, assignment)
        code = (assignment.broken or assignment.parent).code
        room = prompt.room(self._settings.context_tokens)
        fault = previous = ""
        for attempt in range(self._settings.attempts):
            request = Request(
                key=f"propose/{assignment.candidate_id}/{attempt}",
                about=code,
                role="propose",
                model=model,
                system=self._system,
                user=prompt.text(room, fault, previous),
                shorten=partial(prompt.shorter, room, fault, previous),
                candidate_id=assignment.candidate_id,
            )
            try:
                reply = ask(request)
            except LimitReached:
                if not attempt:
                    raise
                break  # what was paid for stays on record, as a failed proposal
            try:
                if reply.trouble:
                    said = f" ({reply.cause})" if reply.cause else ""
                    raise UnusableReply(_TROUBLES[reply.trouble] + said)
                edit = apply_reply(code, reply.text, is_text=any(map(is_text, self._files)))
            except UnusableReply as reason:
                fault, previous = str(reason), reply.text
            else:
                return Proposal(
                    code=edit.code, operator=operator, description=edit.description, model=reply.model
                )
            if reply.trouble == "overflow" or reply.is_final:
                break
        return Proposal(code=None, operator=operator, model=model, fault=fault)
