"""From what an evaluator offers, the settings, and what the seed has shown, to the plan of a run."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from evoalloc_core.base.direction import sign_of
from evoalloc_core.base.errors import BadInput
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.evaluation.ratios import FEWEST_ROUNDS
from evoalloc_core.evaluation.runner import UnitResult
from evoalloc_core.evaluation.trial import Trial
from evoalloc_core.problems.problem import Contract
from evoalloc_core.settings.evaluation import EvaluationSettings, StepKind
from evoalloc_core.settings.objectives import Constraint
from evoalloc_core.settings.run import Settings

JITTER = 0.25
"""Seconds. A step counts as a usual one unless it differs by more, so that an even loop repeats exactly."""
ROUNDS = 24
"""The default repeats with `evaluation.timing`. With several instances, each needs fewer."""


def plan_for(contract: Contract, settings: Settings, timed: tuple[float, ...]) -> Plan:
    """`timed` is the `stage_work` that the seed has shown, if it has been run. Until then, stages cost the
    same, and nothing is known of steps."""
    chosen, count = settings.evaluation, len(contract.instances)
    sign, look = sign_of(settings.direction), settings.allocator.partial_size
    plan = Plan(
        count,
        chosen.repeats,
        sign,
        look_size=look,
        aggregate=chosen.aggregate,
        objective=chosen.objective,
        further={name: sign_of(way) for name, way in chosen.objectives.items() if name != chosen.objective},
        constraints=tuple(map(Constraint.parse, chosen.constraints)),
    )
    if chosen.timing:
        return _in_rounds(contract, settings, plan)
    _refuse_mismatches(contract, chosen, plan)
    if contract.kind == "stages":
        return replace(plan, stage_work=timed or chosen.stage_work or (1.0,) * count)
    return with_steps(plan, chosen.steps, timed) if timed else plan


def with_steps(plan: Plan, kind: StepKind, work: tuple[float, ...]) -> Plan:
    """`work` is that of each step, and then of what follows the last."""
    return replace(plan, instances=len(work), stage_work=work, steps=kind)


def plan_of_seed(settings: EvaluationSettings, trials: Sequence[Trial]) -> Plan:
    """The plan with what a seed's trials show: the time of each stage, or the steps of a whole call."""
    plan, (first, *others) = trials[0].plan, (trial.results[0] for trial in trials if trial.results)
    if plan.has_stages and not settings.stage_work:
        whole = [trial.results for trial in trials if trial.ran_through]
        seconds = [  # the least, since the first evaluation has no build cache
            max(min(each[stage].seconds for each in whole if stage in each), 1e-6) for stage in whole[0]
        ]
        return replace(plan, stage_work=tuple(each / sum(seconds) for each in seconds))
    if plan.divisible or not first.steps or plan.further:  # a step says nothing of the further objectives
        return plan
    timings = [_seconds(each) for each in (first, *others) if len(each.steps) == len(first.steps)]
    *steps, end = map(min, zip(*timings, strict=True))
    usual = max(median(steps), 1e-6)
    work = [each if abs(each - usual) > JITTER else usual for each in steps] + [end if end > JITTER else 0.0]
    return with_steps(plan, settings.steps, tuple(round(each / usual, 2) for each in work))


def restated(trial: Trial, plan: Plan) -> Trial:
    """A seed's trial, as it would have been under the plan that the seed has fixed."""
    if not plan.steps or not trial.results:
        return trial
    whole = trial.results[0]
    results = [UnitResult("ok", value, seconds) for value, seconds in whole.steps[: plan.size - 1]]
    rest = max(0.0, whole.seconds - sum(result.seconds for result in results))
    results.append(replace(whole, seconds=rest, steps=(), ended=True))
    fresh = Trial(trial.candidate_id, trial.generation, plan, trial.split, trial.rerun)
    return fresh.after(fresh.request(trial.steps[0].cause), results)


def _in_rounds(contract: Contract, settings: Settings, plan: Plan) -> Plan:
    """Of stages, only the last is timed. The repeats are even, so that each program goes first as often."""
    faults = {
        "evaluation.progress": settings.evaluation.progress,
        "`evaluation.noisy: false`": settings.evaluation.noisy is False,
        f"the aggregate function {plan.aggregate}()": plan.by_function,
        "solver.enabled": settings.solver.enabled,
    }
    if fault := next((name for name, found in faults.items() if found), None):
        raise BadInput(
            f"evaluation.timing compares the times of whole calls, and cannot go with {fault}. Leave one out."
        )
    count = 1 if contract.kind == "stages" else plan.instances
    repeats = (
        plan.repeats if plan.repeats > 1 else max(FEWEST_ROUNDS, 2 * round(ROUNDS / math.sqrt(count) / 2))
    )
    return replace(plan, instances=count, repeats=repeats, timing=True)


def _seconds(whole: UnitResult) -> list[float]:
    steps = [seconds for _, seconds in whole.steps]
    return [*steps, whole.seconds - sum(steps)]


def _refuse_mismatches(contract: Contract, settings: EvaluationSettings, plan: Plan) -> None:
    staged, count = contract.kind == "stages", len(contract.instances)
    way_out = "set evaluation.stages to 0" if staged else "score in one function, evaluate(program_path)"
    faults = {
        "Stages cannot be repeated. Leave out evaluation.repeats, or set evaluation.stages to 0.": (
            staged and settings.repeats > 1
        ),
        f"The evaluator has {count} stages. Give evaluation.stage_work a number for each.": (
            staged and len(settings.stage_work) not in (0, count)
        ),
        f"evaluation.progress follows one call of the evaluator, and this one has {contract.kind}. "
        f"Leave it out, or {way_out}.": settings.progress and contract.kind != "single",
        "A call that is repeated is not followed step by step. Leave out evaluation.progress or "
        "evaluation.repeats.": settings.progress and settings.repeats > 1,
        f"{settings.aggregate}() aggregates instances, and the evaluator has none. Define instances() and "
        "evaluate_instance(), or leave out evaluation.aggregate.": (
            plan.by_function and contract.kind != "instances"
        ),
        "A staged evaluator's score is its last stage's. Leave out evaluation.aggregate.": (
            staged and settings.aggregate != "mean"
        ),
    }
    for text, found in faults.items():
        if found:
            raise BadInput(text)
