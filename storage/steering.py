"""Reading what the user has asked of a run."""

from datetime import UTC

from evoalloc_core.records.tables import Steering
from storage.query import select
from storage.store import Store


def read_steering(store: Store, run_id: str) -> list[Steering]:
    """Oldest first, with the requests that still wait."""
    sql = "SELECT * EXCLUDE (run_id, created_at) FROM steering ORDER BY request_id"
    return [
        Steering(**row | {"requested_at": row["requested_at"].replace(tzinfo=UTC).isoformat()})
        for row in select(store, sql, run_id=run_id).records()
    ]
