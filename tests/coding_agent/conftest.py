import json
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.runs import INSTANCES, write_problem


class FakeAgent:
    """Settings that run `fake_agent.py`, and what its calls saw."""

    def __init__(self, log):
        self.log = log
        log.mkdir()

    def __call__(self, habits, *arguments, **settings):
        script = [sys.executable, "-S", str(Path(__file__).with_name("fake_agent.py")), str(self.log), habits]
        return {"command": [*script, *(arguments or ["{prompt_file}"])], **settings}

    @property
    def calls(self):
        found = sorted(self.log.glob("*/seen.json"), key=lambda path: int(path.parent.name))
        return [json.loads(path.read_text()) for path in found]

    @property
    def pids(self):
        return [int(pid) for path in self.log.glob("*/pids") for pid in path.read_text().split()]

    def is_gone(self):
        """Whether every process and every copy is."""
        copies = (Path(call["folder"]).parent for call in self.calls)
        return not any(map(psutil.pid_exists, self.pids)) and not any(map(Path.exists, copies))


@pytest.fixture
def agent(tmp_path):
    return FakeAgent(tmp_path / "log")


@pytest.fixture
def problem(tmp_path):
    """It has two instances, and no holdout."""
    evaluator = INSTANCES.replace("range(1, 13)", "range(6, 8)").replace("def holdout", "def unused")
    return write_problem(tmp_path / "line", evaluator=evaluator)
