"""The agent as it runs by default: `learned` takes the clear decisions, and a model the doubtful ones.

One request covers a generation's openings, and at most one more its continuations.
"""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

from evoalloc_core.allocation.agent.allowance import Allowance
from evoalloc_core.allocation.agent.batch import Answer, Batch
from evoalloc_core.allocation.agent.discretion import CHANGED, UNSEEN, WEIGHT, Discretion
from evoalloc_core.allocation.agent.questions import Subject
from evoalloc_core.allocation.allocator import Brief, Conferring, Doubt, Provisional, SelfEvolving, Verdict
from evoalloc_core.allocation.allocators.learned import Learned
from evoalloc_core.allocation.cases import ASKED
from evoalloc_core.allocation.racing.assessment import AHEAD, Assessment, bar_of
from evoalloc_core.evaluation.trial import Evidence
from evoalloc_core.records.tables import Strategy

OPENINGS = 0.65
"""The part of the allowance that the openings aim at, if continuations may follow."""
LAST_QUESTION = 1 / 3
"""The share of an evaluation after which a race is left to code."""
SMALLEST_REQUEST = 450
"""With fewer tokens than this left, no candidate waits for an answer."""
SETTLED = 16
"""After this many candidates, the prices are worth telling the user."""
RIVAL = "rival"
"""The key, in the note of a doubt, of the leading sibling's score on the same units."""
STAKE = "stake"
"""The key, in the note of a denial that the estimate disagrees with, of the work that it saves."""


class Batched(Conferring):
    """Asks a model about many candidates at once. With no strategy or experiences, it is `one-step`."""

    explores = needs_model = races_siblings = weighs_proposals = True

    _members: Sequence[str] = ()
    """The candidates that were opened together."""
    _answers: Mapping[tuple[str, int], Answer | None] = {}
    """By candidate, and the number of units that it had run."""
    _passed_over: frozenset[tuple[str, int]] = frozenset()
    """The questions that the allowance had no room for."""
    _tokens = 0.0
    """What is left of the generation's allowance."""
    _unseen_tokens = 0
    """What the generation's latest request took beyond its text."""

    def facing(self, briefs: Sequence[Brief]) -> Self:
        situation = self.situation
        if situation.best is None or self.discretion.resting:
            return self
        skipping = self._can_continue and self.discretion.skips_openings
        fresh = [brief for brief in briefs if not (brief.reopens or skipping)]
        doubtful = [brief for brief in fresh if self.discretion.in_doubt(self._assess(brief, Evidence()))]
        aim = OPENINGS if self._can_continue else 1
        subjects = [self._subject(brief, Evidence()) for brief in doubtful]
        opened = copy.copy(self)
        opened._members = [brief.candidate_id for brief in briefs]
        return opened._asking(subjects, self.allowance.deciding, aim)

    def may_doubt(self, units: Sequence[int]) -> bool:
        affordable = self._can_continue and self._tokens >= SMALLEST_REQUEST + self.discretion.unseen_tokens
        return affordable and self.situation.plan.work(units) <= LAST_QUESTION

    def confer(self, doubts: Sequence[Doubt]) -> Self:
        likeliest = sorted(doubts, key=lambda doubt: -(doubt.verdict.chance or 0))
        subjects = [self._subject(d.brief, d.evidence, d.verdict.note.get(RIVAL)) for d in likeliest]
        decided = self._asking(subjects, self._tokens, 1)
        decided._tokens = 0
        return decided

    def decide(self, brief: Brief, evidence: Evidence, strategy: Strategy | None) -> Verdict:
        verdict, key = self._by_code(brief, evidence, strategy), (brief.candidate_id, len(evidence.units))
        if self.situation.best is None or evidence.failed:
            return verdict
        asked = {ASKED: True, UNSEEN: self._unseen_tokens} if self._unseen_tokens else {ASKED: True}
        if answer := self._answers.get(key):
            said = self._by_model(answer, brief, evidence, strategy)
            changed = {CHANGED: True} if said.action != verdict.action else {}
            return replace(said, note={**said.note, **asked, **changed})
        if key in self._answers:
            reason = f"Fallback: the model gave no usable answer, so `learned` decided. {verdict.reason}"
            return replace(verdict, reason=reason, fallback=True, note={**verdict.note, **asked})
        if key in self._passed_over:
            reason = (
                f"Left to `learned`: allocator.token_share or a limit has no room to ask. {verdict.reason}"
            )
            return replace(verdict, reason=reason)
        if evidence.empty and self.discretion.resting:
            return replace(verdict, reason=f"Left to `learned`: {self.discretion.too_dear}. {verdict.reason}")
        if not self._is_doubtful(brief, evidence, verdict):
            return verdict
        plan = self.situation.plan
        leader = max(map(plan.score, evidence.rivals), key=lambda score: plan.sign * score, default=None)
        return Provisional(**vars(replace(verdict, note={**verdict.note, RIVAL: leader})))

    def exploration_probability(self, verdict: Verdict) -> float:
        """Where the model overrules the estimate, exploration takes back a share of the work saved."""
        usual, given = self.learned.exploration_probability(verdict), self.situation.settings.exploration_rate
        if STAKE not in verdict.note:
            return usual
        return max(usual, self.exploration_rate * verdict.note[STAKE]) if given is None else given

    def warning(self) -> str | None:
        if self.situation.best is None or not (found := self.learned.racing.overrun):
            return None
        return f"{found} For now the model may deny only what the estimate of `learned` would."

    def notice(self) -> str | None:
        """Why the model is not being asked, if that is a matter of cost."""
        if self.situation.best is None:
            return None
        if self.discretion.resting:
            return (
                f"Decisions are left to `learned`, which needs no model: {self.discretion.too_dear}. "
                "The model is asked again if that changes, and now and then to find out."
            )
        spent, premium = self.situation.budget.spent, self.situation.agent_premium
        if spent.usable < SETTLED:
            return None
        if self.allowance.deciding < -SMALLEST_REQUEST:
            money = f" and {spent.allocator_cost / spent.cost:.0%} of the dollars" if spent.known_cost else ""
            return (
                f"The agent has used {spent.allocator_tokens / spent.tokens:.0%} of the tokens{money}. "
                "Decisions are left to `learned` whenever it is over allocator.token_share."
            )
        if premium > 1 and not spent.allocator_tokens and self.allowance.deciding < SMALLEST_REQUEST:
            return (
                f"The allocator's model is {premium:.3g} times as dear as one that proposes. Decisions are "
                "left to `learned` until allocator.token_share of the dollars pays for a question."
            )
        if (price := self.situation.prices.proposal) and self.discretion.break_even * WEIGHT <= 1:
            return (
                "Fresh proposals are too dear, or too few, to take the place of a discarded candidate: one "
                f"costs as much as {price:.2g} units of work. So most decisions are left to `learned`, and "
                "the model is asked only about close calls."
            )
        return None

    @cached_property
    def learned(self) -> Learned:
        """The allocator `learned`, with the bar that it would have reached by now in a run of its own."""
        situation = self.situation
        plain = Learned(situation)
        first = Strategy(strategy_id="s1", generation=0, status="active", **vars(plain.first_strategy()))
        memory = replace(situation.memory, strategy=first, experiences=())
        tuning = situation.best and Learned(replace(situation, memory=memory))
        if draft := tuning and tuning.reflect(memory, situation.history):
            memory = replace(memory, strategy=replace(first, **vars(draft)))
        return Learned(replace(situation, memory=memory))

    @cached_property
    def discretion(self) -> Discretion:
        return Discretion(self.situation, self.learned.racing, bar_of(self.learned.situation.memory.strategy))

    @cached_property
    def allowance(self) -> Allowance:
        return Allowance.of(
            self.situation, saves=isinstance(self, SelfEvolving) and self.situation.settings.evolve
        )

    @property
    def _can_continue(self) -> bool:
        return self.situation.plan.divisible and self.situation.can_pause

    def _assess(self, brief: Brief, evidence: Evidence) -> Assessment:
        return self.learned.racing.assess(brief, evidence)

    def _subject(self, brief: Brief, evidence: Evidence, rival: float | None = None) -> Subject:
        return Subject(brief, evidence, self._assess(brief, evidence).estimate.chance, rival)

    def _asking(self, about: Sequence[Subject], tokens: float, aim: float) -> Self:
        """A copy that has the model's answers about these candidates."""
        unseen = self._unseen_tokens or self.discretion.unseen_tokens
        batch = Batch(self.situation, self._members, self.discretion.break_even, unseen)
        answers = batch.ask(about, tokens, aim=aim)
        run = {each.brief.candidate_id: len(each.evidence.units) for each in about}
        informed = copy.copy(self)
        informed._answers = {**self._answers, **{(n, run[n]): said for n, said in answers.by_id.items()}}
        informed._passed_over = self._passed_over | (run.items() - informed._answers.keys())
        informed._tokens, informed._unseen_tokens = tokens - answers.tokens, answers.unseen_tokens
        return informed

    def _is_doubtful(self, brief: Brief, evidence: Evidence, verdict: Verdict) -> bool:
        """Whether a race is about to be lost narrowly, or to pass `LAST_QUESTION` with no clear lead."""
        situation, units = self.situation, evidence.units
        if not units or brief.reopens or not self.may_doubt(units) or not situation.may_deny(evidence):
            return False
        if verdict.action == "PARTIAL_EVAL" and self.may_doubt((*units, *verdict.units)):
            return False
        return (verdict.chance or 0) < AHEAD and self.discretion.in_doubt(self._assess(brief, evidence))

    def _by_code(self, brief: Brief, evidence: Evidence, strategy: Strategy | None) -> Verdict:
        """A candidate that the model has let continue is held to a lower bar from then on."""
        run = range(1, len(evidence.units))
        earlier = filter(None, (self._answers.get((brief.candidate_id, count)) for count in run))
        favoured = any(self._action(answer, strategy) == "CONTINUE" for answer in earlier)
        return self._at_bar(brief, evidence, self.discretion.bar / (WEIGHT if favoured else 1))

    def _by_model(
        self, answer: Answer, brief: Brief, evidence: Evidence, strategy: Strategy | None
    ) -> Verdict:
        action, assessment = self._action(answer, strategy), self._assess(brief, evidence)
        verdict = self._at_bar(brief, evidence, 0)
        if action in ("DISCARD", "STOP"):
            verdict = replace(verdict, action=Verdict.deny(evidence, "").action, units=())
            if assessment.value >= self.discretion.bar:
                note = {**verdict.note, STAKE: round(self.discretion.at_stake(assessment), 3)}
                # It keeps the estimate's chance: the risk and the audit do not take the model at its word.
                verdict = replace(verdict, note=note)
        elif action == "FULL_EVAL":
            verdict = replace(verdict, action="FULL_EVAL", units=())
        live = (e.experience_id for e in self.situation.memory.experiences if e.status != "stale")
        return replace(
            verdict,
            reason=answer.reason if action == answer.action else "The challenger strategy decides otherwise.",
            experience_ids=tuple(key for key in live if key in answer.experience_ids),
            decider="model",
        )

    def _at_bar(self, brief: Brief, evidence: Evidence, bar: float) -> Verdict:
        strategy = self.learned.situation.memory.strategy
        assert strategy is not None
        verdict = self.learned.decide(brief, evidence, replace(strategy, parameters={"bar": bar}))
        return replace(verdict, decider="code")

    def _action(self, answer: Answer, strategy: Strategy | None) -> str:
        contest = self.situation.memory.contest
        return answer.challenger if contest and strategy == contest.challenger else answer.action
