"""Update the archive, revise experiences and strategy from the cases in DuckDB, and commit."""

from tasks.generation_task import generation_task
from tasks.run.session import session_of


@generation_task
def consolidate(run_id: str, number: int, known: list[str]) -> None:
    session = session_of(run_id)
    session.enter(number, "consolidate").consolidate(session.writer.cases, session.commit)
