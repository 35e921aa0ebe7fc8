"""Parquet tables, the commit protocol and the DuckDB views over them."""
