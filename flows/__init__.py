"""The Prefect flows: a run, and a generation of it."""

import tasks  # noqa: F401 - turns Prefect's telemetry off before anything here imports it
