"""Pick parents, and propose a generation's candidates."""

from tasks.run.session import session_of
from tasks.stage import stage


@stage
def mutate(run_id: str, number: int) -> list[str]:
    generation = session_of(run_id).enter(number, "mutate")
    generation.mutate()
    return [candidate.candidate_id for candidate in generation.candidates]
