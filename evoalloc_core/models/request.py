"""A request to a model and its reply, with no provider's details."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from pydantic import BaseModel


@dataclass(frozen=True, kw_only=True)
class Request:
    key: str
    """Says what this is, uniquely within its generation. A reply found under it is not paid for again."""
    about: str = ""
    """The text of the program that the request is about. Its digest is part of the key."""
    role: str
    model: str
    system: str
    """The stable part, first so that providers can cache it."""
    user: str
    shorter: tuple[str, ...] = ()
    """Ever shorter stand-ins for `user`, for a model whose context overflows."""
    shorten: Callable[[], Sequence[str]] | None = field(default=None, compare=False)
    """In place of `shorter`, if they are costly to make: it is called only after an overflow."""
    schema: type[BaseModel] | None = None
    """Asked for where the provider can enforce one, under the model's `title`. The caller validates."""
    parameters: Mapping[str, float] = field(default_factory=dict)
    """Sent in place of the model's own parameters of these names."""
    candidate_id: str | None = None
    embedding: bool = False
    """Asks for the embedding of `user`. The reply's text is then for `vectors.unpack`."""


@dataclass(frozen=True)
class Reply:
    model: str
    """Who answered. A reply found in the journal may come from another model than was asked now."""
    text: str
    trouble: str | None = None
    """Why the text is of no use: `empty`, `truncated`, `overflow`, `refused` or `timeout`."""
    tokens: int = field(default=0, compare=False)
    """What the provider counted for it, hidden reasoning included."""
    cause: str = field(default="", compare=False)
    """What the provider said of an overflow or a refusal, on one line."""

    @property
    def is_final(self) -> bool:
        """Whether to leave it at that: asking again would be flagged again, or billed for nothing."""
        return self.trouble in ("refused", "timeout")

    @property
    def answer(self) -> str:
        """The text without the model's reasoning, closed or not."""
        return self.text.rpartition("</think>")[2].partition("<think>")[0]


Ask = Callable[[Request], Reply]
"""Raises `LimitReached` if a new request may not start, and `EvoAllocError` if the provider cannot serve."""
