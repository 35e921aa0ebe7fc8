"""Drive each episode to its end: partial evidence, continue or stop, exploration, full evaluation."""

from tasks.generation_task import generation_task
from tasks.run.session import session_of


@generation_task
def evaluate(run_id: str, number: int, opened: list[str]) -> list[str]:
    generation = session_of(run_id).perform(number, "evaluate")
    return [case.candidate_id for case in generation.cases if case.outcome]
