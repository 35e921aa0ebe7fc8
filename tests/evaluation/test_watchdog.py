"""How often the watchdog looks, by a clock that the test moves."""

import itertools
import os
import sys
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from evoalloc_core.evaluation.sandbox import watchdog
from evoalloc_core.evaluation.sandbox.processes import Process

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="no processes are found elsewhere")


def test_sleeping_processes_are_seldom_looked_at_but_at_once_when_one_runs(tmp_path, monkeypatch):
    assert watchdog._cpu_times([os.getpid()])[os.getpid()] > 0
    clock = Mock(**{"monotonic.side_effect": itertools.count(0, 0.011), "process_time.return_value": 0})
    monkeypatch.setattr(watchdog, "time", clock)
    policy = SimpleNamespace(processes=4, memory_mb=2**20, scratch_mb=2**20)
    tree = Mock(**{"members.return_value": [Process(os.getpid(), 0, 1, 1)]})
    watching = watchdog.Watchdog(Mock(policy=policy, scratch=tmp_path, own_shared_memory=False), tree, 0)
    assert not any(watching.excess() for _ in range(25))
    assert tree.members.call_count <= 5
    tree.members.return_value, clock.clock_gettime_ns.return_value = [Process(os.getpid(), 0, 5, 1)], 1
    assert "sandbox.processes" in watching.excess()
