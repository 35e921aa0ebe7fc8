"""Running a problem's evaluator, and what its answers mean."""
