"""The five Prefect tasks of a generation."""
