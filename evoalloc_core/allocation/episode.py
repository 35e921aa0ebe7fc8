"""An episode: the decisions about one candidate, and the evaluation that they lead to."""

import time
from contextlib import suppress
from dataclasses import dataclass, field, replace

from evoalloc_core.allocation.allocator import Allocator, Brief, Situation, Verdict
from evoalloc_core.allocation.exploration import Draw
from evoalloc_core.allocation.validation import asks_for_full
from evoalloc_core.base.errors import EvoAllocError
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.evaluation.trial import Cut, Evidence, Measure, Trial
from evoalloc_core.records.tables import Action, Case, Cause, Decision, Outcome, Row, Strategy


@dataclass
class _Side:
    """The incumbent or the challenger. Each sees only the evidence that it asked for."""

    strategy: Strategy | None
    shadow: bool
    verdicts: list[Verdict]
    evidence: Evidence = field(default_factory=Evidence)

    @property
    def strategy_id(self) -> str | None:
        return self.strategy.strategy_id if self.strategy else None

    @property
    def path(self) -> tuple[Action, ...]:
        return tuple(verdict.action for verdict in self.verdicts)


class Episode:
    """Creating one takes the first decisions. `play` changes no decision, so it can be run again."""

    def __init__(self, allocator: Allocator, brief: Brief, truth: Situation | None = None) -> None:
        """The outcome is judged by `truth`, where the allocator is shown less than that."""
        self.allocator, self.brief, self._truth = allocator, brief, truth or allocator.situation
        self.seconds = 0.0
        """The processor time that its decisions took."""
        memory = allocator.situation.memory
        strategies = [memory.strategy, *([memory.contest.challenger] if memory.contest else [])]
        self.openings = [(strategy, self._decide(Evidence(), strategy)) for strategy in strategies]

    def play(self, measure: Measure) -> tuple[Case, list[Row]]:
        """Run to the end. The rows are the decisions, the evaluations and the exploration draw."""
        situation = self.allocator.situation
        trial = Trial(self.brief.candidate_id, situation.generation, situation.plan, measure)
        sides = [_Side(strategy, n > 0, [first]) for n, (strategy, first) in enumerate(self.openings)]
        draw: Draw | None = None
        granted: Cause | None = None
        with suppress(Cut):
            for side in sides:
                self._gather(side, trial)
            cause = self._cause(sides)
            # After a failure the outcome is known, and there is nothing to explore.
            if cause is None and self.allocator.explores and not trial.evidence().failed:
                draw = Draw.toss(self.allocator, self.brief, sides[0].verdicts[-1])
                cause = "explore" if draw.explored else None
            if cause:
                trial.full(cause)
                granted = cause
        case = self._with_paths(conclude(self._truth, self.brief, trial, granted), sides)
        if not granted and not case.outcome:
            case = replace(case, probability=0.0)
        rows: list[Row] = [*self._decisions(sides), *trial.rows()]
        if draw:
            case = replace(case, probability=draw.probability)
            rows.append(draw.row(case, situation.plan))
        return case, rows

    def _gather(self, side: _Side, trial: Trial) -> None:
        while (verdict := side.verdicts[-1]).action == "PARTIAL_EVAL":
            units = (*side.evidence.units, *verdict.units)
            side.evidence = trial.partial(units, "validation" if side.shadow else "strategy")
            side.verdicts.append(self._decide(side.evidence, side.strategy))

    def _decide(self, evidence: Evidence, strategy: Strategy | None) -> Verdict:
        began = time.thread_time()
        verdict = self.allocator.decide(self.brief, evidence, strategy)
        self.seconds += time.thread_time() - began
        if verdict.action != "PARTIAL_EVAL":
            return verdict
        unseen = set(range(self.allocator.situation.plan.size)).difference(evidence.units)
        wanted = set(verdict.units)
        if evidence.failed or not wanted or not wanted <= unseen or len(wanted) < len(verdict.units):
            raise EvoAllocError(
                f"{type(self.allocator).__name__} asked for units {list(verdict.units)}. A partial "
                "evaluation must name units that have not been run, once each, and cannot follow a failure."
            )
        if wanted == unseen:
            return replace(verdict, action=Verdict.grant(evidence, "").action, units=())
        return verdict

    def _cause(self, sides: list[_Side]) -> Cause | None:
        """Who asks for a full evaluation. The first match wins."""
        if asks_for_full(sides[0].path):
            return "strategy"
        if self.allocator.warming_up(self.allocator.situation.memory):
            return "warmup"
        return "validation" if any(asks_for_full(side.path) for side in sides[1:]) else None

    def _with_paths(self, case: Case, sides: list[_Side]) -> Case:
        situation, (incumbent, *challengers) = self.allocator.situation, sides
        steps = [verdict.note for verdict in incumbent.verdicts]
        for challenger in challengers:
            case = replace(case, challenger_id=challenger.strategy_id, shadow_path=challenger.path)
        return replace(
            case,
            strategy_id=incumbent.strategy_id,
            path=incumbent.path,
            chance=incumbent.verdicts[-1].chance,
            notes={"steps": steps} if any(steps) else {},
            partial_score=incumbent.evidence.score,
            partial_reference=reference_score(situation, incumbent.evidence),
            partial_work=situation.plan.work(incumbent.evidence.units),
        )

    def _decisions(self, sides: list[_Side]) -> list[Decision]:
        return [
            Decision(
                candidate_id=self.brief.candidate_id,
                generation=self.allocator.situation.generation,
                step=step,
                strategy_id=side.strategy_id,
                shadow=side.shadow,
                action=verdict.action,
                reason=verdict.reason,
                experience_ids=verdict.experience_ids,
                fallback=verdict.fallback,
                chance=verdict.chance,
            )
            for side in sides
            for step, verdict in enumerate(side.verdicts)
        ]


def reference_score(situation: Situation, evidence: Evidence) -> float | None:
    """The best program's score on the units of this evidence."""
    if situation.best is None or not evidence.units:
        return None
    scores = dict(zip(situation.best.units, situation.best.unit_scores, strict=True))
    return situation.plan.score([scores[unit] for unit in evidence.units])


def outcome_of(plan: Plan, score: float, parent_score: float | None, best_score: float | None) -> Outcome:
    gained = parent_score is not None and plan.beats(score, parent_score)
    return "new_best" if plan.beats(score, best_score) else "beat_parent" if gained else "no_gain"


def conclude(situation: Situation, brief: Brief, trial: Trial, cause: Cause | None) -> Case:
    """The case of a trial. It has a score only if, for `cause`, the evaluation was full."""
    evidence, plan = trial.evidence(range(situation.plan.size) if cause else None), situation.plan
    parent = situation.history.get(brief.parent_id)
    parent_score = parent.score if parent else None
    best_score = situation.best.score if situation.best else None
    score = evidence.score if cause else None
    outcome: Outcome | None = "invalid" if evidence.failed else None
    if score is not None and cause != "seed":
        outcome = outcome_of(plan, score, parent_score, best_score)
    return Case(
        candidate_id=brief.candidate_id,
        generation=situation.generation,
        slot=brief.slot,
        parent_id=brief.parent_id,
        description=brief.description,
        operator=brief.operator,
        model=brief.model,
        keywords=brief.keywords,
        lines_changed=brief.lines_changed,
        parent_score=parent_score,
        best_score=best_score,
        cause=cause,
        outcome=outcome,
        score=score,
        work=trial.work,
        units=evidence.units,
        unit_scores=evidence.scores,
        metrics=evidence.metrics if cause else {},
        feedback=evidence.feedback if cause or evidence.failed else "",
    )
