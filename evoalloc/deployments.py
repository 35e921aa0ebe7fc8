"""The entry points of the deployments: `evolve`, `resume` and `steer` in `evoalloc.deployments`.

Prefect imports them with the working folder on the path, where a user may have a `tasks.py` of their own.
"""

from evoalloc import own_modules

own_modules.prefer()

from flows.deployed import evolve, resume, steer  # noqa: E402
from flows.server import serving  # noqa: E402

__all__ = ["evolve", "resume", "steer"]

serving.drop_our_tracebacks()
serving.end_with_server()
