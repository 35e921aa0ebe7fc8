"""The names of `evoalloc` and `evoalloc.kit`, and what a plug-in can reach from them."""

import dataclasses
import inspect
import threading

import pytest

import evoalloc
from evoalloc import kit
from tests.released.pins import arguments_of, hints, hold, note, spelled
from tests.support.runs import run, write_problem
from tests.support.scripted import served_by

PLUG_INS = """\
import evoalloc

class Generous(evoalloc.Allocator):
    def decide(self, brief, evidence, strategy):
        return evoalloc.Verdict.grant(evidence, "Why not.")

class Steeper:
    def propose(self, assignment, ask):
        code = assignment.parent.code.replace("return", "return x +")
        return evoalloc.Proposal(code=code, operator="steeper")

steeper = Steeper()
"""
ENTRY_POINTS = """\
[evoalloc.allocators]
released-generous = released_plug_ins:Generous
[evoalloc.mutators]
released-steeper = released_plug_ins:steeper
"""


def function_facts(name, function, skip=0):
    annotations = hints(function)
    returns = {"returns": spelled(annotations["return"])} if "return" in annotations else {}
    return {name: {"is": "function", **returns}} | arguments_of(name, function, annotations, skip)


def class_facts(name, kind):
    if issubclass(kind, Exception):
        return {name: {"caught as": sorted({spelled(base) for base in kind.__mro__} - {"object"})}}
    found = {name: {"is": "class", "abstract": " ".join(sorted(getattr(kind, "__abstractmethods__", ())))}}
    annotations, fields = hints(kind), ()
    if dataclasses.is_dataclass(kind):
        found[name]["dataclass"], fields = True, [field.name for field in dataclasses.fields(kind)]
    found |= arguments_of(name, kind, annotations if fields else hints(kind.__init__))
    for member in {*dir(kind), *fields}:
        if member.startswith("_"):
            continue
        path, value = f"{name}.{member}", getattr(kind, member, None)
        if member in fields:
            found[path] = {"type": spelled(annotations[member])}
        elif isinstance(value, property):
            found[path] = {"type": spelled(hints(value.fget).get("return"))}
        elif callable(value):
            found |= function_facts(path, value, skip=inspect.isfunction(value))
            found[path]["is"] = "method" if inspect.isfunction(value) else "class method"
        else:
            found[path] = {"default": repr(value)}
    return found


def test_names_and_arguments():
    found = {}
    for module in (evoalloc, kit):
        for name in module.__all__:
            path, value = f"{module.__name__}.{name}", getattr(module, name)
            if inspect.isclass(value):
                found |= class_facts(path, value)
            elif inspect.isfunction(value):
                found |= function_facts(path, value)
            else:
                found[path] = {"type": spelled(value)}
    hold("python", found)


def test_what_plug_ins_are_given(store, tmp_path, model):
    found, lock = {}, threading.Lock()

    def see(**given):
        with lock:
            for name, value in given.items():
                note(found, name, value)

    class Watchful(evoalloc.Allocator):
        def decide(self, brief, evidence, strategy):
            see(situation=self.situation, brief=brief, evidence=evidence, strategy=strategy)
            if evidence.empty:
                return evoalloc.Verdict("PARTIAL_EVAL", "A look.", (0, 1))
            return evoalloc.Verdict.grant(evidence, "Seen.")

    class Asking:
        def propose(self, assignment, ask):
            name, code = assignment.candidate_id, assignment.parent.code
            reply = ask(evoalloc.Request(key=name, role="mine", model=assignment.model, system="", user=code))
            see(assignment=assignment, reply=reply)
            # Better and worse by turns, so that there are both inspirations and failed attempts.
            slope = (-1) ** ord(name[-1]) * assignment.rng.uniform(0.1, 0.5)
            return evoalloc.Proposal(code=code.replace("+ 1.0", f"+ 1.0 + {slope} * x"), operator="mine")

    evoalloc.register_allocator("released-watchful", Watchful)
    evoalloc.register_mutator("released-asking", Asking())
    settings = {"allocator": "released-watchful", "mutator": "released-asking", "search.islands": 1}
    settings |= {"generation_size": 4, "max_candidates": 12, "search.lesson_interval": 0}
    run(store, write_problem(tmp_path / "p"), **settings, **served_by(model))
    hold("plug-ins", found)


def test_entry_point_groups(store, tmp_path, monkeypatch):
    metadata = tmp_path / "site" / "released_plug_ins-1.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: released_plug_ins\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(ENTRY_POINTS)
    (metadata.parent / "released_plug_ins.py").write_text(PLUG_INS)
    monkeypatch.syspath_prepend(metadata.parent)
    problem = write_problem(tmp_path / "p")
    result = run(store, problem, allocator="released-generous", mutator="released-steeper", budget=1)
    assert result["best_score"] > result["seed_score"]


@pytest.mark.parametrize(
    "name", ["evoalloc", "learned", "full", "random", "one-step", "lineage-ucb", "cascade", "halving"]
)
def test_allocators_keep_their_names_and_the_default_budget(name, model):
    assert evoalloc.AskTell(8, allocator=name, **served_by(model)).room == 100
