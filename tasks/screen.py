"""Reject what has no usable edit, does not parse, changes frozen code or repeats a program."""

from tasks.generation_task import generation_task
from tasks.run.session import session_of


@generation_task
def screen(run_id: str, number: int, proposed: list[str]) -> list[str]:
    generation = session_of(run_id).perform(number, "screen")
    return [candidate.candidate_id for candidate in generation.passed]
