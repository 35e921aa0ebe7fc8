"""The scripted model, in a process of its own. Each proposal is a whole program with the next number."""

import itertools
import subprocess
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.support.model_server import ModelServer, Raw, Received, completion


def program(number: int) -> str:
    return f"# EVOLVE-BLOCK-START\ndef number():\n    return {number}\n# EVOLVE-BLOCK-END\n"


@contextmanager
def scripted_model(seconds: float) -> Iterator[str]:
    """The address of a model that takes this long to answer."""
    with subprocess.Popen(
        [sys.executable, "-m", __name__, str(seconds)],
        cwd=Path(__file__).parents[2],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        assert process.stdout
        yield process.stdout.readline().strip()


def _serve(seconds: float) -> None:
    numbers = itertools.count(1)

    def script(request: Received) -> Raw:
        if "lessons for the next edits" in request.system:
            return Raw(body=completion("- Try another number."), delay=seconds)
        code = program(next(numbers))
        reply = f"<NAME>next</NAME>\n<DESCRIPTION>Another number.</DESCRIPTION>\n```python\n{code}```"
        return Raw(body=completion(reply), delay=seconds)

    with ModelServer(script) as server:
        server.requests = deque(maxlen=0)
        print(server.url, flush=True)
        sys.stdin.read()


if __name__ == "__main__":
    _serve(float(sys.argv[1]))
