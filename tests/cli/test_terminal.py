import json
import os
import subprocess
import sys

import pytest

from evoalloc import __main__ as entry
from tests.support.runs import SEED, write_problem


def test_accents_are_read_in_an_ascii_locale(cli, tmp_path):
    folder = write_problem(tmp_path / "café", seed=f"# →\n{SEED}")
    done = cli("check", folder, "--json", env={"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"})
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["problem"] == "café"


def test_what_the_terminal_cannot_show_is_spelled_out(cli):
    done = cli("sql", "select '→' as arrow", "--format", "csv", env={"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, done.stderr) == (0, "")


def test_a_closed_pipe_ends_it_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as closed:
        done = subprocess.run(
            [sys.executable, "-m", "evoalloc", "runs"],
            stdout=closed,
            stderr=subprocess.PIPE,
            env={**os.environ, "PYTHONUNBUFFERED": ""},
        )
    assert done.stderr == b""


def test_ctrl_c_while_it_loads_exits_with_130(monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    monkeypatch.setattr(entry, "_allow_any_text", interrupt)
    with pytest.raises(SystemExit, match="130"):
        entry.main()


def test_resume_says_that_a_peers_config_is_for_a_new_run(cli_here, tmp_path):
    (tmp_path / "config.yaml").write_text("max_iterations: 5\n")
    done = cli_here("resume", "r", "--config", "config.yaml")
    assert done.returncode == 2
    assert "OpenEvolve's style, which only a new run reads" in done.stderr
