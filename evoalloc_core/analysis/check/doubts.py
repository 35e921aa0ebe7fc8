"""Warnings about steps and stages that the evaluator offers, but that a run would misread or not use."""

import ast
import re
from collections.abc import Iterator, Sequence

from evoalloc_core.allocation.racing.extrapolation import is_running_total
from evoalloc_core.analysis.check import flow
from evoalloc_core.analysis.check.relations import counts_up, relate, trend
from evoalloc_core.analysis.check.reruns import Reruns
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.evaluation.runner import UnitResult
from evoalloc_core.problems.problem import Contract
from evoalloc_core.programs.source import callee, parse
from evoalloc_core.settings.evaluation import EvaluationSettings

_STAGE = re.compile(r"evaluate_stage(\d+)")


def about_steps(whole: UnitResult, plan: Plan, settings: EvaluationSettings) -> Iterator[str]:
    """`whole` is the seed's first call of the evaluator."""
    values, score = [value for value, _ in whole.steps], whole.score or 0.0
    if settings.progress and not values:
        yield (
            f"evaluation.progress, {settings.progress}, matches no line that the seed's evaluation prints. "
            "The output of a subprocess counts only if the evaluator does not capture it."
        )
    elif values and settings.repeats > 1:
        yield "The evaluator reports steps, which are not used with evaluation.repeats. Leave that out."
    if not plan.steps or len(values) < 3:
        return
    relation, way = relate(values, score), trend(values) * plan.sign
    if relation is None and counts_up(values):
        yield "The steps count up evenly, as an index does. Report a case's score, or the score so far."
        return
    ends_at_score = (
        relation.summary == "last" if relation else abs(values[-1] - score) < abs(values[0] - score) / 10
    )
    of_cases = relation is not None and relation.summary != "last"
    if plan.steps == "cases" and way and ends_at_score:
        yield "The steps look like a curve that leads up to the score. Set evaluation.steps to curve."
    if plan.steps == "curve" and relation and relation.summary in ("mean", "sum"):
        yield f"The score is the {relation.summary} of the steps. Set evaluation.steps to cases."
    # A sum of costs gets worse as it grows, and still ranks programs rightly.
    worsens = plan.steps == "curve" and way < 0 and not of_cases and not is_running_total(values)
    if relation.sign < 0 if relation else worsens:
        better = "higher" if plan.sign > 0 else "lower"
        seen = (
            f"The score is {relation.words.format('the steps')}"
            if relation
            else "The curve keeps getting worse"
        )
        yield f"{seen}, but a better step must be a {better} one, as a better score is. Report the negative."


def about_parts(reruns: Reruns, contract: Contract) -> Iterator[str]:
    """Stages that are never called, and steps inside stages or instances."""
    sources, evaluator = reruns.sources, reruns.problem.evaluator
    if "evaluate_stage" in sources.get(evaluator, ""):
        yield from _after_a_gap(reruns.ask("functions") or (), reruns.settings)
    if contract.kind == "single":
        return
    trees = {name: parse(text) for name, text in sources.items() if "report" in text or name == evaluator}
    called = contract.instances if contract.kind == "stages" else ("evaluate_instance",)
    functions = [
        each for each in getattr(trees.get(evaluator), "body", ()) if getattr(each, "name", "") in called
    ]
    if any(map(_yields, functions)) or any(_reports(tree) for tree in trees.values() if tree):
        way_out = " To use them, set evaluation.stages to 0." if contract.kind == "stages" else ""
        yield f"The evaluator reports steps, which are not used inside {contract.kind}.{way_out}"


def _after_a_gap(functions: Sequence[str], settings: EvaluationSettings) -> Iterator[str]:
    numbers = {int(found[1]): name for name in functions if (found := _STAGE.fullmatch(name))}
    gap = next(number for number in range(1, len(numbers) + 2) if number not in numbers)
    unused = [numbers[number] for number in sorted(numbers) if number > gap]
    if unused and (settings.stages is None or settings.stages >= gap):
        yield (
            f"There is no evaluate_stage{gap}, so {' and '.join(unused)} will never be called. "
            "Number the stages from 1, with no gap."
        )


def _yields(function: ast.FunctionDef) -> bool:
    values = (getattr(statement, "value", None) for statement in flow.within(function.body, loops=True))
    return any(isinstance(value, ast.Yield | ast.YieldFrom) for value in values)


def _reports(tree: ast.Module) -> bool:
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module == "evoalloc.kit":
            if any(name.name == "report" for name in node.names):
                return True
        elif callee(node) == "report" and re.match(r"(evoalloc\.)?kit\.", ast.unparse(node)):
            return True
    return False
