"""Evaluating on a Dask cluster. docs/cluster.md says what the workers need."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from evoalloc_core.settings.base import Duration, Positive, Section


def _address(text: str | None) -> str | None:
    if not text:
        return None
    match = re.fullmatch(r"(?:[a-z]+://)?[\w.:\[\]-]+:(\d{1,5})", text)
    if not match or not 0 < int(match[1]) < 2**16:
        raise ValueError("expected a scheduler's address, such as tcp://host:8786")
    return text


class DaskSettings(Section):
    address: Annotated[str | None, AfterValidator(_address)] = None
    """The scheduler of the cluster that evaluates. With none, this machine does."""
    resources: dict[str, Positive] = Field(default_factory=dict)
    """The worker resources that each evaluation needs, such as `GPU: 1`."""
    wait: Duration = 60
    """How long the cluster may be without a usable worker before the run stops."""
