"""Finding, starting and sharing the Prefect server that the flows report to."""
