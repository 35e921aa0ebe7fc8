"""The Prefect flows: a run, and a generation of it."""
