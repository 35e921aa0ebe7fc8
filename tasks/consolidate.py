"""Update the archive, revise experiences and strategy from the cases in DuckDB, and commit."""

from tasks.run.session import session_of
from tasks.stage import stage


@stage
def consolidate(run_id: str, number: int, known: list[str]) -> None:
    session = session_of(run_id)
    session.enter(number, "consolidate").consolidate(evidence=session.writer.cases, commit=session.commit)
