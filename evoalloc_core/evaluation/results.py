"""The one place where what an evaluator returned becomes a `UnitResult`."""

import json
import math
import re
import sys
from collections.abc import Mapping
from dataclasses import replace
from statistics import mean
from typing import Any, TypeGuard

from evoalloc_core.evaluation.runner import UnitResult
from evoalloc_core.evaluation.sandbox.aggregates import NAMES
from evoalloc_core.records.tables import Status

CHOOSE_OBJECTIVE = "Choose the one to optimise with the setting evaluation.objective."
FEEDBACK_CHARACTERS = 4000
OUTPUT_CHARACTERS = 1500
METRICS_CHARACTERS = 16_000
SCORE_KEYS = ("score", "combined_score")


def interpret(value: object, seconds: float = 0.0, objective: str | None = None) -> UnitResult:
    """Judge a return value, given as the plain data that left the evaluator's process."""
    if not isinstance(value, Mapping):
        if is_finite(value):
            return UnitResult("ok", float(value), seconds)
        cause = f"The evaluator returned {_shown(value)}. Return a finite number, or a dict with a `score`."
        return UnitResult("invalid", None, seconds, feedback=_bounded(cause))
    key = objective or next((key for key in SCORE_KEYS if key in value), "score")
    status, cause = _verdict(value, key, objective)
    feedback = "\n".join(filter(None, [cause, _as_text(value.get("feedback"))]))
    metrics = {name: item for name, item in value.items() if name not in (key, "valid", "feedback")}
    score = float(value[key]) if status == "ok" else None
    return UnitResult(status, score, seconds, _storable(metrics), _bounded(feedback))


def interpret_instance(value: object, seconds: float, objective: str | None, aggregate: str) -> UnitResult:
    """Judge a result that goes into an aggregate. For a function, the sandbox has put it in `returned`."""
    if aggregate not in NAMES and isinstance(value, Mapping) and "returned" in value:
        marks = {name: item for name, item in value.items() if name != "returned"}
        return replace(interpret(marks, seconds, objective), returned=str(value["returned"]))
    result = interpret(value, seconds, objective)
    if aggregate == "geomean" and (result.score or 0) < 0:
        cause = f"The score is {result.score:g}, and evaluation.aggregate `geomean` takes none below 0."
        return UnitResult("invalid", None, seconds, feedback=cause)
    return result


def interpret_stage(
    value: object, seconds: float, objective: str | None, earlier: Mapping[str, Any], *, last: bool
) -> UnitResult:
    """Judge a stage together with those before it, whose metrics it overrides. They include the objective.

    Until a stage gives the objective, the score is the mean of the numeric metrics, on which OpenEvolve's
    thresholds are set. It is evidence only: after the last stage, the objective must be there.
    """
    if not isinstance(value, Mapping):
        value = {objective or "score": value}
    key = objective or next((k for known in (value, earlier) for k in SCORE_KEYS if k in known), "score")
    if key not in value and (trouble := interpret(value, seconds, key)).status in ("error", "timeout"):
        return trouble
    merged = {name: item for name, item in earlier.items() if name not in ("error", "timeout")} | dict(value)
    if key in merged or last:
        result = interpret(merged, seconds, key if key in merged else objective)
        return (
            replace(result, metrics={**result.metrics, key: result.score})
            if result.status == "ok"
            else result
        )
    numbers = [item for name, item in merged.items() if name != "error" and is_finite(item)]
    return interpret(merged | {key: mean(numbers or [0.0])}, seconds, key)


def without_score(metrics: Mapping[str, Any], objective: str | None) -> dict[str, Any]:
    """An earlier stage's metrics, less any that a later stage would take for its score."""
    return {name: item for name, item in metrics.items() if name not in (objective, *SCORE_KEYS)}


def failure(status: Status, cause: str, seconds: float, output: str = "") -> UnitResult:
    """The result of a call that returned nothing, with the tail of what it printed."""
    feedback = _bounded(cause, FEEDBACK_CHARACTERS - OUTPUT_CHARACTERS - 100)
    if tail := output.rstrip()[-OUTPUT_CHARACTERS:]:
        feedback += f"\nLast output:\n{tail}"
    # Addresses in reprs differ from run to run.
    return UnitResult(status, None, seconds, feedback=_bounded(re.sub(r" at 0x[0-9a-f]+>", ">", feedback)))


def _verdict(value: Mapping[str, Any], key: str, objective: str | None) -> tuple[Status, str]:
    valid, score, error = value.get("valid", True), value.get(key), value.get("error")
    if valid not in (True, False):
        return "invalid", f"The result's `valid` is {_shown(valid)}. It must be True or False."
    if not valid:
        return "invalid", "" if value.get("feedback") else "The evaluator marked the program as not valid."
    # Evaluators often report a failure beside a placeholder of zero, which would win when minimising.
    if not score and "valid" not in value:
        if value.get("timeout") is True:
            return "timeout", "The evaluator reported a timeout."
        if isinstance(error, str) and error:
            return "error", f"The evaluator reported an error: {error}"
    if key not in value:
        numeric = ", ".join([name for name, item in value.items() if is_finite(item)][:30]) or "none"
        missing = f"`{objective}`" if objective else "`score` or `combined_score`"
        return "invalid", (f"The result has no {missing}. Its numeric keys: {numeric}. {CHOOSE_OBJECTIVE}")
    if not is_finite(score):
        return "invalid", f"The result's `{key}` is {_shown(score)}. It must be a finite number."
    return "ok", ""


def is_finite(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) <= sys.float_info.max


def _shown(value: object) -> str:
    kind = {str: "the text ", bool: "the truth value ", list: "the list "}.get(type(value), "")
    return kind + _bounded(repr(value), 200)


def _as_text(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(_strict(value), ensure_ascii=False)


def _bounded(text: str, limit: int = FEEDBACK_CHARACTERS) -> str:
    """Valid UTF-8 with no NUL, cut in the middle, since causes come first and exceptions last."""
    if len(text) > limit:
        half = (limit - 1) // 2
        text = f"{text[:half]}…{text[-half:]}"
    return text.encode(errors="replace").decode().replace("\0", "?")


def _strict(value: object) -> object:
    if isinstance(value, str):
        return _bounded(value)
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, list):
        return [_strict(item) for item in value]
    if isinstance(value, Mapping):
        return {_bounded(key): _strict(item) for key, item in value.items()}
    return value


def _storable(metrics: Mapping[str, Any]) -> dict[str, Any]:
    """Strict JSON of bounded size. The bulkiest metrics go first, and `_omitted` counts them."""
    strict = {_bounded(name): _strict(item) for name, item in metrics.items()}
    sizes = {name: len(json.dumps({name: item})) for name, item in strict.items()}
    excess = sum(sizes.values()) - METRICS_CHARACTERS + len('"_omitted": 1000000, ')
    omitted = 0
    for name in sorted(sizes, key=sizes.__getitem__, reverse=True):
        if excess <= 0:
            break
        del strict[name]
        excess -= sizes[name]
        omitted += 1
    return {**strict, "_omitted": omitted} if omitted else strict
