"""The pins allow additions, and name anything else."""

import pytest

from tests.released.pins import arguments_of, breaches


def broken_by(later):
    released = {"f": {}} | arguments_of("f", lambda a, b=1, *, c=2: None)
    return list(breaches(released, {"f": {}} | arguments_of("f", later)))


def test_an_optional_argument_breaks_nothing():
    assert broken_by(lambda a=0, b=1, d=0, *, e=0, c=2: None) == []


@pytest.mark.parametrize(
    ("later", "said"),
    [
        (lambda a, b=1, *, d=2: None, "f c is gone"),
        (lambda a, b=1, *, c=3: None, "f c: its default was '2', and is '3'"),
        (lambda a, d=0, b=1, *, c=2: None, "f b: its position was 1, and is 2"),
        (lambda a, /, b=1, *, c=2: None, "f a: its kind was"),
        (lambda a, b=1, *, c=2, d: None, "f d is required"),
    ],
)
def test_any_other_change_is_named(later, said):
    (breach,) = broken_by(later)
    assert breach.startswith(said)


@pytest.mark.parametrize(("now", "kept"), [("axb", True), ("a", False), ("ba", False)])
def test_a_list_may_only_gain_items(now, kept):
    assert (not list(breaches({"t": {"columns": ["a", "b"]}}, {"t": {"columns": list(now)}}))) == kept
