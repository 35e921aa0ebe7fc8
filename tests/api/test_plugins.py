import pytest

import evoalloc
from evoalloc import BadInput
from evoalloc_core.allocation import allocators
from evoalloc_core.proposal import mutator as plugins
from tests.support import runs

PACKAGE = """\
from evoalloc import Allocator, Proposal, Verdict

class Generous(Allocator):
    def decide(self, brief, evidence, strategy):
        return Verdict.grant(evidence, "Why not.")

class Steeper:
    def propose(self, assignment, ask):
        return Proposal(code=assignment.parent.code.replace("return", "return x +"), operator="steeper")

steeper = Steeper()
"""
ENTRY_POINTS = """\
[evoalloc.allocators]
generous = my_plugin:Generous
broken = my_plugin:Absent
[evoalloc.mutators]
steeper = my_plugin:steeper
"""


@pytest.fixture(autouse=True)
def _installed(tmp_path, monkeypatch):
    metadata = tmp_path / "site" / "my_plugin-1.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: my_plugin\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(ENTRY_POINTS)
    (metadata.parent / "my_plugin.py").write_text(PACKAGE)
    monkeypatch.syspath_prepend(metadata.parent)
    for registry in (allocators._REGISTRY, plugins._REGISTRY):
        monkeypatch.setattr(registry, "_parts", dict(registry._parts))


def test_entry_points_serve_a_run_which_does_not_resume_without_them(store, tmp_path, cli):
    problem = runs.write_problem(tmp_path / "problem")
    run = runs.run(store, problem, allocator="generous", mutator="steeper", budget=1)
    assert run["best_score"] > run["seed_score"]
    assert runs.rows(store, "select reason from decisions") == [{"reason": "Why not."}]
    done = cli("resume", "r", "--budget", 2)
    assert done.returncode == 2
    assert "no allocator 'generous'" in done.stderr
    assert "register_allocator" in done.stderr
    assert runs.rows(store, "from runs") == [run]


@pytest.mark.parametrize(
    ("attempt", "said"),
    [
        (lambda: evoalloc.register_allocator("learned", allocators.Full), "built in"),
        (lambda: evoalloc.register_allocator("a,b", allocators.Full), "cannot be a name"),
        (lambda: evoalloc.register_allocator("mine", evoalloc.Allocator), "defines `decide`"),
        (lambda: evoalloc.register_mutator("mine", len), "propose"),
        (lambda: evoalloc.AskTell(allocator="broken"), "cannot be loaded from my_plugin:Absent"),
        (lambda: evoalloc.AskTell(allocator="generos"), "Did you mean generous"),
    ],
)
def test_a_wrong_plug_in_is_refused(attempt, said):
    with pytest.raises(BadInput, match=said):
        attempt()
