import json

import pytest

from evoalloc_core.evaluation.results import FEEDBACK_CHARACTERS, METRICS_CHARACTERS, interpret

PRELUDE = "import numpy as np, decimal\nnan, inf = np.nan, np.inf\nresult = "


def test_numbers_of_every_kind_are_scores(make_runner):
    runner = make_runner()
    for source in [
        "2",
        "np.float32(2)",
        "np.array(2)",
        "np.longdouble(2)",
        "decimal.Decimal(2)",
        "{'score': np.int64(2), 'combined_score': 5}",
        "{'combined_score': 2, 'valid': np.True_}",
    ]:
        result = runner.result(PRELUDE + source)
        assert (result.status, result.score, type(result.score)) == ("ok", 2, float), source


def test_failures_have_a_cause_and_no_score(make_runner):
    runner = make_runner()
    for source, status, cause in [
        ("nan", "invalid", "nan"),
        ("-inf", "invalid", "-inf"),
        ("10**5000", "invalid", "inf"),
        ("None", "invalid", "None"),
        ("'0.9'", "invalid", "the text '0.9'"),
        ("b'0.9'", "invalid", "the text"),
        ("True", "invalid", "truth value"),
        ("object()", "invalid", "<object>"),
        ("{'score': np.True_}", "invalid", "truth value"),
        ("{'score': inf}", "invalid", "`score` is inf"),
        ("{'score': 1, 'valid': False, 'feedback': 'overlap'}", "invalid", "overlap"),
        ("{'score': 1, 'valid': 'false'}", "invalid", "True or False"),
        ("{'error': 0.0, 'timeout': True}", "timeout", "timeout"),
        ("{'combined_score': 0.0, 'error': 'boom'}", "error", "boom"),
        ("{'accuracy': 0.9, 'ms': 500, 'note': 'x'}", "invalid", "keys: accuracy, ms. "),
        ("{}", "invalid", "evaluation.objective"),
    ]:
        result = runner.result(PRELUDE + source)
        assert (result.status, result.score) == (status, None), source
        assert cause in result.feedback, source


def test_the_objective_picks_a_key(make_runner):
    runner = make_runner(objective="ms")
    assert runner.result("result = {'score': 1, 'ms': 500}").score == 500
    assert "no `ms`" in runner.result("result = {'score': 1}").feedback


def test_metrics_become_strict_json(make_runner):
    source = r"{'score': 1, 'a': np.eye(2), 'b': b'x\xff', 'c': [nan], 3: {4: 5}, '\ud800': '\ud800'}"
    metrics = make_runner().result(PRELUDE + source).metrics
    assert metrics == {"a": [[1, 0], [0, 1]], "b": "x\ufffd", "c": [None], "3": {"4": 5}, "?": "?"}


def test_bulk_is_cut_and_the_score_survives(make_runner):
    result = make_runner().result(r"""
        loop = []
        loop += [loop] * 50
        result = {f"k{n}": "x" * 9999 for n in range(999)}
        result = {"loop": loop, **result, "feedback": "\ud800" * 10**6, "n": 2, "score": 3}
    """)
    assert (result.score, result.metrics["n"]) == (3, 2)
    assert 0 < len(result.feedback.encode()) <= FEEDBACK_CHARACTERS + 2
    assert len(json.dumps(result.metrics, allow_nan=False)) <= METRICS_CHARACTERS


@pytest.mark.parametrize("extra", [{"error": 0.25}, {"timeout": False}, {"error": ""}])
def test_a_metric_named_like_a_failure_is_only_a_metric(extra):
    result = interpret({"score": 0, **extra})
    assert (result.status, result.metrics) == ("ok", extra)
