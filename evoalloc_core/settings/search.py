"""How proposals are made."""

from typing import Annotated

from pydantic import Field

from evoalloc_core.settings.base import Count, Section


class SearchSettings(Section):
    archive_size: Count = 40
    """How many programs are kept as parents."""
    attempts: Annotated[Count, Field(le=20)] = 3
    """How often a model is asked for a usable edit, in all."""
