"""Take each candidate's first decision, and the challenger's in shadow."""

from tasks.generation_task import generation_task
from tasks.run.session import session_of


@generation_task
def allocate(run_id: str, number: int, passed: list[str]) -> list[str]:
    generation = session_of(run_id).perform(number, "allocate")
    return [episode.brief.candidate_id for episode in generation.episodes]
