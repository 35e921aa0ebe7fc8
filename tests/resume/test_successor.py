"""A change that no resume allows is answered with the command that makes it, which the tests then follow."""

import shlex
import shutil

import pytest

import evoalloc
from evoalloc.api.functions import write_problem as write_functions
from evoalloc.commands.flags import FLAGS
from evoalloc.terminal.run import TerminalRun
from evoalloc_core.base.errors import BadInput
from evoalloc_core.settings.layers import Layer
from flows.form import Form
from storage.store import Store
from tasks.run import successor
from tasks.run.head_start import TASKS
from tasks.run.resuming import resume
from tasks.run.revision import differences, flattened
from tasks.run.state import stored_state
from tests.support.model_server import ModelServer
from tests.support.runs import SEED, open_run, rows, run, write_problem
from tests.support.scripted import script

SHORT = {"max_candidates": 2, "generation_size": 2}
FULL = {"allocator.name": "full", "seed_from": "r"}


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "the store's")


@pytest.fixture
def problem(tmp_path):
    return write_problem(tmp_path / "my $problem", settings="description: |\n  A line.\nlag: 1\n")


@pytest.fixture
def follow(cli_here, store, monkeypatch):
    """Runs an error's command, without Prefect. Gives how the new run's settings differ from those of `r`."""

    def execute(terminal, opener):
        with opener() as session:  # which has a head start, for the tasks to join
            session.run(lambda _, number: [session.perform(number, task) for task in TASKS])

    monkeypatch.setattr(TerminalRun, "execute", execute)

    def call(error):
        program, *words = shlex.split(error.partition("\n")[2])
        assert (program, words[-2:]) == ("evoalloc", ["--store", str(store.root)])
        done = cli_here(*words, "--run-id", "new")
        assert done.returncode == 0, done.stderr
        return differences(*(flattened(stored_state(store, name).settings) for name in ("r", "new")))

    return call


def refusal(store, **changes):
    with pytest.raises(BadInput, match="cannot change") as error:
        resume(store, "r", [Layer("the test", changes)])
    return str(error.value)


def test_every_way_to_ask_gives_one_command_which_works(store, problem, cli_here, follow, tmp_path):
    first = run(store, problem, **SHORT)
    flags = "--seed-from r --allocator full --seed 1 --workers 2 --generation-size 2 --max-candidates 2"
    command = f"evoalloc run {shlex.quote(str(problem))} {flags} --store {shlex.quote(str(store.root))}"
    (tmp_path / "c.yaml").write_text("allocator: {name: Full}")
    ways = ("--allocator full", "--set allocator=full", "--set allocator.name=full", "--config c.yaml")
    errors = [cli_here("resume", "r", *way.split()).stderr for way in ways]
    for ask in (
        lambda: evoalloc.resume("r", store=store.root, allocator="full"),
        lambda: resume(store, "r", Form({"settings": "allocator=full"}).layers()),
    ):
        with pytest.raises(BadInput) as error:
            ask()
        errors.append(str(error.value))
    assert {error.splitlines()[-1].strip() for error in errors} == {command}
    assert follow(errors[0]) == FULL
    assert rows(store, "from runs", "new")[0]["seed_score"] == first["best_score"]


def test_awkward_values_are_kept(store, problem, follow):
    settings = {
        "allocator.name": "cascade",
        "description": "It's `two`\nlines: $HOME #1",
        "evaluation.arguments": {"a": "007", "b": 1e-9, "c": "x\ny", "d": ["no"]},
        "evaluation.noisy": False,
        "search.islands": 2,
        "lag": 0,
    }
    run(store, problem, **SHORT, **settings)
    assert follow(refusal(store, allocator="full", max_candidates=3)) == FULL | {"max_candidates": 3}


def test_models_are_kept(store, problem, follow):
    with ModelServer(script) as server:
        models = [{"name": "openai/a", "weight": 2}, "openai/b"]
        settings = {"api_base": server.url, "allocator": "cascade", "solver.enabled": True}
        run(store, problem, **SHORT, models=models, **settings)
        assert follow(refusal(store, allocator="full")) == FULL
        error = refusal(store, allocator="full", model="openai/b")
        assert "--model openai/b --api-base" in error and "--set solver.model=openai/a" in error


def test_objectives_keep_their_order_and_decide_the_direction(store, problem):
    (problem / "evoalloc.yaml").write_text("evaluation.objectives: {a: max, b: min, c: min}")
    with open_run(store, problem, evaluation={"objectives": {"a": "max", "c": "min", "b": "min"}}):
        pass
    assert "objectives={a: maximize, c: minimize, b: minimize}" in refusal(store, allocator="full")
    assert "refused too: evaluation.objectives begins" in refusal(store, direction="minimize")


def test_a_built_in_problem_is_named_and_a_run_with_no_result_gives_no_seeds(store):
    with open_run(store, "scheduling"):
        pass
    assert "\n  evoalloc run scheduling --allocator full --seed 1 " in refusal(store, allocator="full")


def test_a_folder_that_has_moved_is_taken_from_the_run(store, problem, follow):
    (problem / "data").write_text("")
    (problem / "evoalloc.yaml").write_text("sandbox.read: data")
    run(store, problem, **SHORT)
    problem.rename(problem.with_name("elsewhere"))
    error = refusal(store, allocator="full")
    assert "no longer holds the problem" in error
    assert follow(error) == FULL | {"sandbox.read": [str(store.run_folder("r") / "problem" / "data")]}


def test_functions_are_taken_from_the_run(store, tmp_path, follow):
    write_functions(folder := tmp_path / "functions", SEED, ".py", {"evaluate": lambda path: 1})
    run(store, folder, **SHORT, direction="minimize")
    shutil.rmtree(folder)
    error = refusal(store, allocator="full")
    assert "given in Python" in error and follow(error) == FULL


def test_other_fixed_settings_get_a_command_too(store, problem, follow):
    run(store, problem, "elder", max_candidates=12, seed=3)
    run(store, problem, **SHORT, learn_from="elder", **{"evaluation.objective": "score"})
    assert "objective=score" not in refusal(store, evaluation={"objectives": {"a": "min", "score": "max"}})
    assert "--learn-from" not in refusal(store, allocator="full")
    assert "--seed-from" not in refusal(store, direction="minimize")
    assert "--seed-from elder" in refusal(store, seed_from="elder")
    error = refusal(store, evaluation={"repeats": 2})
    assert error.startswith("`evaluation.repeats` is 1") and "--learn-from elder" in error
    assert follow(error) == {"evaluation.repeats": 2, "seed_from": "r"}


def test_its_own_allocator_may_be_named_and_an_unusable_one_gets_no_command(store, problem):
    with open_run(store, problem):
        pass
    for name in ("learned", "Learned", None):
        with resume(store, "r", [Layer("the test", {"allocator": {"name": name}})]) as session:
            assert session.search.settings.allocator.name == "learned"
    for name, cause in {"ful": "Did you mean full", "evoalloc": "needs a model"}.items():
        with pytest.raises(BadInput, match=cause):
            resume(store, "r", [Layer("the test", {"allocator": name})])


def test_the_command_has_every_flag_of_run():
    ours = {"--" + name.replace("_", "-") for name in FLAGS} - {"--config", "--set"}
    assert set(successor.FLAGS.values()) == ours
