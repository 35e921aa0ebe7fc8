"""Trying a problem and its models before a run spends anything on them."""

from evoalloc_core.analysis.check.checking import CheckResult, check_problem

__all__ = ["CheckResult", "check_problem"]
