import subprocess

import pytest

from tests.support.folders import write_files


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """Writes files into a new git repository, which no config of the user's affects."""
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))

    def write(files, name="my repo"):
        folder = write_files(tmp_path / name, files)
        subprocess.run(["git", "init", "-q", folder], check=True)
        return folder

    return write
