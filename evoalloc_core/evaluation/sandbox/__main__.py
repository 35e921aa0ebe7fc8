"""Starts a fork server, under a package name that no evaluator's helper module has."""

import importlib.util
import sys
from pathlib import Path

# A candidate's `spawn` pool runs this file again in each worker, under another name.
if __name__ == "__main__":
    del sys.path[0]  # this folder, whose files must never be importable by their bare names

    if sys.version_info < (3, 9):  # noqa: UP036 - this is the user's interpreter
        sys.exit("Python 3.9 or later is needed")

    spec = importlib.util.spec_from_file_location(
        "_evoalloc_sandbox", Path(__file__).with_name("__init__.py")
    )
    assert spec is not None
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    importlib.import_module(spec.name + ".server").main(int(sys.argv[1]))
