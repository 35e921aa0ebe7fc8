"""Finding a model's settings and endpoint by its name."""

import threading
from collections.abc import Sequence

from evoalloc_core.base.errors import BadInput
from evoalloc_core.models.endpoint import Endpoint
from evoalloc_core.settings.models import ModelSettings


class Endpoints:
    """The listed models, and any other that is asked for by name."""

    def __init__(
        self, models: Sequence[ModelSettings], api_base: str | None, auxiliary: Sequence[ModelSettings] = ()
    ) -> None:
        """`auxiliary` models have settings of their own, which unlisted models do not inherit."""
        self._api_base = api_base
        self._listed: dict[str, ModelSettings] = {}
        for model in models:
            placed = model.model_copy(update={"api_base": model.api_base or api_base})
            if self._listed.setdefault(model.handle, placed) != placed:
                raise BadInput(
                    f"Model {model.handle} is listed twice, with different settings. "
                    "Keep one, or give each a `label` of its own."
                )
        for model in list(self._listed.values()):
            self._listed.setdefault(model.name, model)  # asked for by name, it keeps its key and price
        self._auxiliary = {model.name: model for model in auxiliary}
        self._endpoints: dict[str, Endpoint] = {}
        self._lock = threading.Lock()

    def endpoint(self, name: str) -> Endpoint:
        with self._lock:
            if name not in self._endpoints:
                self._endpoints[name] = Endpoint(self._listed.get(name) or self._unlisted(name))
            return self._endpoints[name]

    def _unlisted(self, name: str) -> ModelSettings:
        """If all listed models share a server, an unlisted one is sent there too, with their key."""
        own = self._auxiliary.get(name) or ModelSettings.model_construct(name=name)
        if own.api_base:
            return own
        bases = {model.api_base for model in self._listed.values()}
        base = self._api_base or (bases.pop() if len(bases) == 1 else None)
        variables = {model.api_key_env for model in self._listed.values() if base and model.api_base == base}
        variable = variables.pop() if len(variables) == 1 else None
        return own.model_copy(update={"api_base": base, "api_key_env": own.api_key_env or variable})
