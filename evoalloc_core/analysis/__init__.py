"""Judging allocators and problems: `compare`, `replay` and `check`."""
