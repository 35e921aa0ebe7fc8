"""Pick parents, and propose a generation's candidates."""

from tasks.generation_task import generation_task
from tasks.run.session import session_of


@generation_task
def mutate(run_id: str, number: int) -> list[str]:
    generation = session_of(run_id).perform(number, "mutate")
    return [candidate.candidate_id for candidate in generation.proposed]
