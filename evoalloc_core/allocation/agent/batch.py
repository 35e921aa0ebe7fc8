"""One request about several candidates, fitted to an allowance of tokens. It is never asked a second time."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, create_model

from evoalloc_core.allocation.agent import context
from evoalloc_core.allocation.agent.allowance import tokens_in
from evoalloc_core.allocation.agent.questions import DETAILS, Detail, Subject, case_line, score_text, shown
from evoalloc_core.allocation.agent.replies import json_objects
from evoalloc_core.allocation.allocator import Situation
from evoalloc_core.base.prompts import clip
from evoalloc_core.base.text import one_line
from evoalloc_core.budget.meter import LimitReached
from evoalloc_core.models.request import Request

ANSWER_TOKENS = 40
"""What the answer about one candidate is expected to take."""
LONGEST_REASON, LONGEST_DESCRIPTION = 600, 1600


@dataclass(frozen=True)
class Answer:
    """What the model said of one candidate."""

    action: str
    challenger: str
    """Its action under the challenger strategy, if one is on trial."""
    reason: str
    experience_ids: tuple[str, ...]


@dataclass(frozen=True)
class Answers:
    by_id: Mapping[str, Answer | None] = field(default_factory=dict)
    """For each candidate that was asked about: None if the reply held nothing usable."""
    tokens: int = 0
    """What the request took."""
    unseen_tokens: int = 0
    """The part of that beyond its text, such as hidden reasoning."""


@dataclass(frozen=True)
class Batch:
    """Asks about a generation's openings, or about its continuations."""

    situation: Situation
    members: Sequence[str]
    """The candidates that were opened together. The reply is kept under all of them, and not just those in
    doubt, as a resume with other limits may doubt others."""
    break_even: float
    """A fresh proposal beats a candidate whose chance is under this multiple of the usual one."""
    unseen_tokens: int = 0
    """What a request is expected to take beyond its text."""

    def ask(self, questions: Sequence[Subject], allowance: float, *, aim: float = 1) -> Answers:
        """Ask about as many of the questions as fit, from the first, in as much detail as fits.

        Detail is given up to come within the part `aim` of the allowance, but questions are not. If under
        half of them fit, the allowance is better saved for a later request.
        """
        situation, wanted = self.situation, len(questions)
        opening = all(question.evidence.empty for question in questions)
        *fuller, least = DETAILS[:-1] if opening else DETAILS
        while questions and self.cost(questions, least) > allowance:
            questions = questions[:-1]
        if not questions or 2 * len(questions) < wanted:
            return Answers()
        questions = sorted(questions, key=lambda question: question.brief.slot)
        detail = next((d for d in fuller if self.cost(questions, d) <= aim * allowance), least)
        names = [question.brief.candidate_id for question in questions]
        role, actions = "decision" if opening else "continuation", self._actions(opening)
        request = Request(
            key=f"batch/{role}",
            about="\n".join(f"{name}\n{situation.codes.get(name, '')}" for name in self.members),
            role=role,
            model=situation.model or "",
            system=self._system,
            user=self._user(questions, detail),
            shorter=() if detail is DETAILS[-1] else (self._user(questions, DETAILS[-1]),),
            schema=_shape(role, actions, challenger=situation.memory.contest is not None),
            candidate_id=names[0] if len(names) == 1 else None,
        )
        try:
            reply = situation.ask(request)
        except LimitReached:
            return Answers()
        found = _read(reply.answer, actions)
        seen = tokens_in(request.system, request.user, reply.text)
        unseen = max(0, reply.tokens - seen)
        return Answers({name: found.get(name) for name in names}, seen + unseen, unseen)

    def cost(self, questions: Sequence[Subject], detail: Detail) -> int:
        reply = ANSWER_TOKENS * len(questions) + self.unseen_tokens
        return tokens_in(self._system, self._user(questions, detail)) + reply

    @cached_property
    def _system(self) -> str:
        situation = self.situation
        description = clip(situation.description.strip(), LONGEST_DESCRIPTION)
        return situation.prompts.render("allocate_batch_system", description=description, plan=situation.plan)

    def _user(self, questions: Sequence[Subject], detail: Detail) -> str:
        situation, memory = self.situation, self.situation.memory
        opening = questions[0].evidence.empty
        return situation.prompts.render(
            "allocate_batch",
            plan=situation.plan,
            opening=opening,
            strategy=memory.strategy,
            challenger=memory.contest.challenger if memory.contest else None,
            experiences=[
                f"{e.experience_id} ({e.status}): " + one_line(f"{e.applies_when} -> {e.tendency}", 400)
                for e in memory.experiences
                if e.status != "stale"
            ],
            cases=[case_line(case, detail) for case in situation.history.recent(detail.cases, known=True)],
            budget=situation.budget,
            pace=context.pace(situation.budget) if situation.settings.pacing and detail.cases else None,
            best_score=score_text(situation.best.score if situation.best else None),
            front=context.front_text(situation),
            new_bests=memory.new_bests,
            proposal_work=situation.prices.proposal,
            break_even=self.break_even,
            candidates=[shown(situation, question, detail) for question in questions],
            actions=self._actions(opening),
        )

    def _actions(self, opening: bool) -> tuple[str, ...]:
        if not opening:
            return "CONTINUE", "STOP"
        return (*(["PARTIAL_EVAL"] if self.situation.plan.divisible else []), "FULL_EVAL", "DISCARD")


@cache
def _shape(role: str, actions: tuple[str, ...], *, challenger: bool) -> type[BaseModel]:
    """The reply's schema, for a provider that can enforce one."""
    action: Any = Literal[actions]
    fields: dict[str, Any] = {"id": str, "reason": str, "experience_ids": list[str], "action": action}
    answer: Any = create_model("answer", **fields, **({"challenger": action} if challenger else {}))
    return create_model(role, __config__=ConfigDict(title=role), answers=(list[answer], ...))


def _read(text: str, actions: Sequence[str]) -> dict[str, Answer]:
    """The usable answers by id. One that is malformed, or cut off, does not cost the others their turn."""
    found: dict[str, Answer] = {}
    for whole in json_objects(text):
        listed = whole.get("answers")
        for each in listed if isinstance(listed, list) else [whole]:
            with suppress(AttributeError, KeyError, TypeError):
                action, other = _action(each["action"]), _action(str(each.get("challenger")))
                if action in actions:
                    reason = clip(str(each.get("reason") or ""), LONGEST_REASON)
                    cited = (
                        tuple(map(str, ids)) if isinstance(ids := each.get("experience_ids"), list) else ()
                    )
                    answer = Answer(action, other if other in actions else action, reason, cited)
                    found.setdefault(each["id"].strip(), answer)
    return found


def _action(text: str) -> str:
    """A strategy may use the name that cases have for continuing."""
    return text.upper().removesuffix("_TO_FULL")
