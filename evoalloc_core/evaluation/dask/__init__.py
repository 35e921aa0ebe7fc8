"""Evaluating on a Dask cluster. Import its modules only when one is used: they need `distributed`."""
