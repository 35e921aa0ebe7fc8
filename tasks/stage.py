"""What the five tasks share."""

from prefect import task
from prefect.cache_policies import NO_CACHE

stage = task(cache_policy=NO_CACHE, persist_result=False)
"""Prefect keeps no result, as the store is the only state. Arguments and results are ids, which are cheap."""
