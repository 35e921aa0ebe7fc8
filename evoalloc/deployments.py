"""The entry points of the deployments: `evoalloc.deployments.evolve` and `evoalloc.deployments.resume`.

Prefect imports them with the working folder on the path, where a user may have a `tasks.py` of their own.
"""

from evoalloc import own_modules

own_modules.prefer()

from flows.deployed import evolve, resume  # noqa: E402
from flows.server import serving  # noqa: E402

__all__ = ["evolve", "resume"]

serving.drop_our_tracebacks()
serving.end_with_server()
