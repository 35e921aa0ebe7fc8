import tempfile

import pytest


@pytest.fixture(autouse=True)
def _own_locks(tmp_path_factory, monkeypatch):
    """No test waits for a core that another process holds."""
    folder = str(tmp_path_factory.mktemp("tmp"))
    monkeypatch.setattr(tempfile, "tempdir", folder)
    monkeypatch.setenv("TMPDIR", folder)
