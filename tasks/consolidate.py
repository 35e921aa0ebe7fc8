"""Update the archive, revise experiences and strategy from the cases in DuckDB, and commit."""

from tasks.generation_task import generation_task
from tasks.run.session import session_of


@generation_task
def consolidate(run_id: str, number: int, known: list[str]) -> None:
    session_of(run_id).perform(number, "consolidate")
