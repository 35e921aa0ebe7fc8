"""Translating a peer's config into our settings, and listing the keys that were ignored."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from evoalloc_core.base.errors import BadInput
from evoalloc_core.settings.layers import Layer
from evoalloc_core.settings.run import Settings


@dataclass
class Translation:
    ours: Settings
    """What the user has set in our own terms. It wins, so a part of the config may go unread."""
    layers: list[Layer] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    _unread: dict[str, Any] = field(default_factory=dict)
    _origins: dict[str, Path] = field(default_factory=dict)

    def add(self, path: Path, values: Mapping[str, Any]) -> None:
        """Add a file's keys, as `key` or `section.key`. A later file wins."""
        for section, value in values.items():
            inner = {f"{section}.{k}": v for k, v in value.items()} if isinstance(value, dict) else None
            for key, leaf in ({str(section): value} if inner is None else inner).items():
                if leaf is not None:
                    self._unread[key], self._origins[key] = leaf, path

    def add_unread(self, key: str, names: Iterable[object]) -> None:
        """Parts of a key's value that were of no use."""
        self._unread |= dict.fromkeys(sorted(f"{key}.{name}" for name in names))

    def take(self, key: str, kind: type | tuple[type, ...] = object, wanted: str = "") -> Any:
        """The value, or None. `wanted` is `kind` in words."""
        value = self._unread.pop(key, None)
        if value is not None and not isinstance(value, kind):
            raise self.fault(key, f"expected {wanted}")
        return value

    def convert(self, value: object, kind: Any, key: str) -> Any:
        """A value that passes to a provider unchecked, read as a setting of that kind would be."""
        try:
            return TypeAdapter(kind).validate_python(value)
        except ValidationError as error:
            cause = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise self.fault(key, cause[0].lower() + cause[1:]) from None

    def carry(self, key: str, setting: str) -> None:
        """Set our `setting` to the value of their `key`."""
        self.set(setting, self.take(key), key)

    def carry_count(self, key: str) -> None:
        """Their limit on proposals, unless the user has said how long the run is to be."""
        if not (self.ours.budget or self.ours.full_evals or self.ours.max_candidates):
            self.carry(key, "max_candidates")

    def set(self, setting: str, value: object, key: str = "") -> None:
        if value is not None:
            self.layers.append(Layer(self._source(key), {setting: value}))

    def set_models(self, models: Sequence[dict[str, Any]], key: str) -> None:
        """An address of the user's own replaces the config's, and gets no key that was meant for another."""
        if self.ours.api_base:
            models = [model | {"api_base": None, "api_key_env": None} for model in models]
        self.set("models", list(models) or None, key)
        routes = {(m["api_base"], m["api_key_env"]) for m in models if m.get("api_base")}
        self.notes += [
            f"Requests go to {base}, with {f'the key in {variable}' if variable else 'no key'}."
            for base, variable in sorted(routes, key=str)
        ]

    @property
    def wants_models(self) -> bool:
        return "models" not in self.ours.model_fields_set

    def fault(self, key: str, cause: str) -> BadInput:
        return BadInput(f"{self._source(key)}: {cause}.")

    def ignored(self) -> list[str]:
        """The keys that were never read. A section of which none was read is named once."""
        used = {key.partition(".")[0] for key in self._origins if key not in self._unread}
        sections = {key: key.partition(".")[0] for key in self._unread}
        return list(dict.fromkeys(key if section in used else section for key, section in sections.items()))

    def _source(self, key: str) -> str:
        return f"{self._origins[key]}, `{key}`" if key in self._origins else "the peer's config"
