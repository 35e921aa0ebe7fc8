import os
import subprocess
import sys
from textwrap import dedent

import pytest


@pytest.fixture
def python(store, tmp_path):
    """Runs a user's script on the test's store, and gives what it printed. Stderr must stay empty."""

    def call(source, server=None):
        (tmp_path / "script.py").write_text(dedent(source))
        environment = {**os.environ, "EVOALLOC_STORE": str(store.root)}
        environment |= {"PREFECT_API_URL": server} if server else {}
        done = subprocess.run(
            [sys.executable, "script.py"], capture_output=True, text=True, env=environment, cwd=tmp_path
        )
        assert (done.returncode, done.stderr) == (0, ""), done.stderr
        return done.stdout

    return call
