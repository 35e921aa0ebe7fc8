"""What peers' evaluators import. Ours are used even where the peer is installed, as they load at once."""

from __future__ import annotations

import sys
from types import ModuleType

from . import openevolve, shinka

_RESULT = {"EvaluationResult": openevolve.EvaluationResult}
_RUNS = {
    "run_shinka_eval": shinka.run_shinka_eval,
    "load_program": shinka.load_program,
    "save_json_results": shinka.save_json_results,
}
_MODULES: dict[str, dict[str, object]] = {
    "openevolve.evaluation_result": {**_RESULT},
    "skydiscover.evaluation.evaluation_result": {**_RESULT},
    "shinka.core.wrap_eval": {**_RUNS},
}


def install() -> None:
    """Make each module importable. The packages above it offer the same names."""
    for dotted, names in _MODULES.items():
        parent = None
        for part in dotted.split("."):
            module = ModuleType(f"{parent.__name__}.{part}" if parent else part)
            vars(module).update(names, __path__=[])
            sys.modules[module.__name__] = module
            if parent:
                setattr(parent, part, module)
            parent = module
