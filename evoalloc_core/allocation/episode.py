"""An episode: the decisions about one candidate, and the evaluation that they lead to.

It is a pure step function. `Episode.request` says what is needed next, a decision or a step of evaluation,
and `step` takes the answer and gives the next state. Answering is the job of `driver`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from evoalloc_core.allocation.allocator import Allocator, Brief, Provisional, Situation, Verdict
from evoalloc_core.allocation.exploration import Draw
from evoalloc_core.allocation.validation import asks_for_full
from evoalloc_core.base.errors import EvoAllocError
from evoalloc_core.evaluation.runner import UnitResult
from evoalloc_core.evaluation.trial import Evaluate, Evidence, Trial
from evoalloc_core.records.tables import Action, Cause, Strategy

_ENDED = "It ended after fewer steps than the seed, so its score is known."
_UNPROVEN = " It goes on all the same, as such results have not been shown to predict the score."


@dataclass(frozen=True)
class Side:
    """The strategy in force or its challenger. Each is shown only the evidence that it asked for."""

    allocator: Allocator
    strategy: Strategy | None
    shadow: bool = False
    """True for the challenger, which decides in shadow so that it can be validated."""
    verdicts: tuple[Verdict, ...] = ()
    evidence: Evidence = field(default_factory=Evidence)
    must_decide: bool = True
    """Whether it has yet to decide on its evidence."""

    @property
    def strategy_id(self) -> str | None:
        return self.strategy.strategy_id if self.strategy else None

    @property
    def path(self) -> tuple[Action, ...]:
        return tuple(verdict.action for verdict in self.verdicts)


@dataclass(frozen=True)
class Decide:
    """A request for one side's next verdict."""

    side: Side


@dataclass(frozen=True)
class Confer:
    """A request for the generation's conference, as a side's verdict was provisional. `resume` answers it."""

    side: Side
    verdict: Verdict


@dataclass(frozen=True)
class Episode:
    situation: Situation
    """What the outcome is judged by. Under masking, the allocator's own situation shows less."""
    brief: Brief
    trial: Trial
    sides: tuple[Side, ...]
    """The strategy in force, then any challenger. A seed has none."""
    request: Decide | Confer | Evaluate | None
    """None once the episode is over."""
    draw: Draw | None = None
    cause: Cause | None = None
    """Why it got its full evaluation, once it has."""
    seconds: float = 0.0
    """The processor time that its decisions took."""


def start(allocator: Allocator, situation: Situation, brief: Brief) -> Episode:
    memory = allocator.situation.memory
    trial = Trial(brief.candidate_id, situation.generation, situation.plan)
    if earlier := situation.history.get(brief.reopens):
        trial = trial.continuing(earlier)
    # Two sides may have run every unit between them, and a decision needs one that is still to come.
    evidence = trial.evidence(list(trial.results)[: situation.plan.size - 1])
    sides = [Side(allocator, memory.strategy, evidence=evidence)]
    if memory.contest:
        sides.append(Side(allocator, memory.contest.challenger, shadow=True, evidence=evidence))
    return Episode(situation, brief, trial, tuple(sides), Decide(sides[0]))


def start_seed(situation: Situation, brief: Brief, cause: Cause = "seed") -> Episode:
    """A seed, or a program that the user added, is evaluated in full, with nothing to decide."""
    trial = Trial(brief.candidate_id, situation.generation, situation.plan)
    if situation.reopens and (earlier := situation.history.get(brief.reopens)):  # else its metrics are gone
        trial = trial.continuing(earlier)
    return Episode(situation, brief, trial, (), trial.request(cause))


def step(episode: Episode, answer: Verdict | Sequence[UnitResult]) -> Episode:
    """The episode after the answer to its request, with its next request."""
    request = episode.request
    if isinstance(request, Decide) and isinstance(answer, Verdict):
        side = request.side
        if isinstance(answer, Provisional):
            return replace(episode, request=Confer(side, answer))
        side = replace(side, verdicts=(*side.verdicts, _checked(answer, side)), must_decide=False)
    elif isinstance(request, Evaluate) and not isinstance(answer, Verdict):
        trial = episode.trial.after(request, answer)
        if trial.cut or request.fidelity == "full":
            return replace(episode, trial=trial, cause=None if trial.cut else request.cause, request=None)
        episode = replace(episode, trial=trial)
        side = next(each for each in episode.sides if each.path[-1] == "PARTIAL_EVAL")  # the one that asked
        side = replace(side, evidence=trial.evidence(request.units), must_decide=True)
    else:
        raise TypeError(f"{answer!r} does not answer {type(request).__name__}")
    sides = tuple(side if each.shadow == side.shadow else each for each in episode.sides)
    return _with_next_request(replace(episode, sides=sides))


def resume(episode: Episode, allocator: Allocator) -> Episode:
    """After the conference: the decision is asked for again, of the allocator that came out of it."""
    sides = tuple(replace(side, allocator=allocator) for side in episode.sides)
    return _with_next_request(replace(episode, sides=sides))


def _with_next_request(episode: Episode) -> Episode:
    """Each side decides, and gets the partial evaluations that it asks for. A full one may follow."""
    sides, trial = episode.sides, episode.trial
    for side in sides:
        if side.must_decide:
            asked = replace(episode, request=Decide(side))
            return step(asked, Verdict.grant(side.evidence, _ENDED)) if trial.skipped else asked
    for side in sides:
        if (verdict := side.verdicts[-1]).action == "PARTIAL_EVAL":
            units = (*side.evidence.units, *verdict.units)
            return replace(episode, request=trial.request("validation" if side.shadow else "strategy", units))
    allocator, cause, draw = sides[0].allocator, _cause(sides), None
    # After a failure the outcome is known, and there is nothing to explore.
    if cause is None and allocator.explores and not trial.evidence().failed:
        draw = Draw.toss(allocator, episode.brief, sides[0].verdicts[-1])
        cause = "explore" if draw.explored else None
    return replace(episode, draw=draw, request=trial.request(cause) if cause else None)


def _cause(sides: Sequence[Side]) -> Cause | None:
    """Who asks for a full evaluation. The first match wins."""
    incumbent, *challengers = sides
    if asks_for_full(incumbent.path):
        return "strategy"
    if incumbent.allocator.warming_up(incumbent.allocator.situation.memory):
        return "warmup"
    return "validation" if any(asks_for_full(side.path) for side in challengers) else None


def _checked(verdict: Verdict, side: Side) -> Verdict:
    """A denial needs evidence that predicts the score. A partial evaluation must make sense, and one that
    leaves nothing out is a full one."""
    if verdict.action == "STOP" and not side.allocator.situation.may_deny(side.evidence):
        return replace(verdict, action="CONTINUE_TO_FULL", reason=verdict.reason + _UNPROVEN)
    if verdict.action != "PARTIAL_EVAL":
        return verdict
    unseen = set(range(side.allocator.situation.plan.size)).difference(side.evidence.units)
    wanted = set(verdict.units)
    if side.evidence.failed or not wanted or not wanted <= unseen or len(wanted) < len(verdict.units):
        raise EvoAllocError(
            f"{type(side.allocator).__name__} asked for units {list(verdict.units)}. A partial "
            "evaluation must name units that have not been run, once each, and cannot follow a failure."
        )
    if wanted == unseen:
        return replace(verdict, action=Verdict.grant(side.evidence, "").action, units=())
    return verdict
