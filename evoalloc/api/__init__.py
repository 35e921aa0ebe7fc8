"""The Python entry points, which `evoalloc` exports."""
