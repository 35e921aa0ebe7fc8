"""What a user's template of each name is given, seen from inside it in runs on a scripted model."""

import json
import threading
from collections import Counter

import jinja2

from tests.released.pins import SURFACE, hold, note
from tests.released.stores import go_on, unpack
from tests.support.model_server import ModelServer, embedding
from tests.support.runs import run, write_problem
from tests.support.scripted import edit, script, served_by


class Witness:
    """Called first by each of the user's templates, which then extends ours."""

    def __init__(self):
        self.found, self.renders, self._lock = {}, Counter(), threading.Lock()

    @jinja2.pass_context
    def see(self, context, name):
        environment = context.environment
        given = {key: value for key, value in context.get_all().items() if key not in environment.globals}
        with self._lock:
            self.renders.update([name, *(f"{name} {key}" for key in given)])
            self.found[name] = {"blocks": sorted(environment.get_template(f"default/{name}.md").blocks)}
            for key, value in given.items():
                note(self.found, f"{name} {key}", value)
        return ""

    def facts(self):
        for path, count in self.renders.items():
            name, _, variable = path.partition(" ")
            if variable and count == self.renders[name]:
                self.found[path]["given"] = "always"
        return self.found


def awkward():
    """The script, with a first decision that is of no use, and with the roles that it lacks."""
    faults, numbers = iter(["No."]), iter(range(1000))

    def answer(request):
        if request.path.endswith("/embeddings"):
            return embedding([3.0, 4.0])
        if request.model == "judge":
            return "DIFFERENT"
        if request.model == "alike":
            return edit(f"{'+' * next(numbers)}y * 0.5 + 1.0")  # each fails, so the next is a repair
        if request.schema == "comparison":
            return {"winner": "A"}
        if request.user.startswith("# Earlier lessons"):
            return "- Steeper lines pay."
        return (request.schema == "decision" and next(faults, None)) or script(request)

    return answer


def test_templates_and_their_variables(store, tmp_path, monkeypatch):
    witness = Witness()
    monkeypatch.setitem(jinja2.defaults.DEFAULT_NAMESPACE, "witness", witness.see)
    names = [name for name in json.loads((SURFACE / "templates.json").read_text()) if " " not in name]
    prompts = {n: f'{{{{ witness("{n}" | clip(99)) }}}}{{% extends "default/{n}.md" %}}' for n in names}
    with ModelServer(awkward()) as server:
        for name in ("killed", "heir"):
            unpack(name, store, server)
        shown = {"allocator.pacing": True, "allocator.show_estimate": True, "spending.edit_credit": True}
        go_on(store, "killed", monkeypatch, prompts=prompts, **shown, **{"search.lesson_interval": 1})
        go_on(store, "heir", monkeypatch, prompts=prompts, max_candidates=1)
        problem, common = write_problem(tmp_path / "p"), served_by(server) | {"prompts": prompts}
        alike = common | {"model": "openai/alike", "max_candidates": 2}
        run(store, problem, "knockout", allocator="rpm", **alike)
        screen = {"embedding_model": "openai/embedder", "judge_model": "openai/judge"}
        run(store, problem, "judged", screen=screen, generation_size=1, spending={"repair_share": 1}, **alike)
    hold("templates", witness.facts())
