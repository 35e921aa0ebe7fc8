"""Programs that the user adds to a run."""

import pytest

import evoalloc
from evoalloc.terminal.run_facts import summarise
from evoalloc_core.base.errors import BadInput
from evoalloc_core.programs import bundle
from evoalloc_core.screening.submission import Submission
from evoalloc_core.settings.layers import Layer
from storage.inbox import Inbox
from tasks.run.resuming import resume
from tests.support.runs import INSTANCES, SEED, open_run, play, rows, run, write_problem

FRAMED = f"import math\n\n{SEED}\nprint = None\n"
FEW = INSTANCES.replace("range(1, 13)", "(1, 12)")


def line(expression, seed=SEED):
    return seed.replace("0.5 * x + 1.0", expression)


def results(store):
    return [each["result"] for each in rows(store, "from steering order by request_id")]


def test_each_is_evaluated_in_full_and_charged_but_is_no_proposal_and_teaches_nothing(store, tmp_path):
    def steered(run_id, number):
        if number == 2:
            for expression in ("3 * x + 6.99", "-100 * x", "x / 0"):
                evoalloc.add(run_id, code=line(expression), store=store.root)
        play(run_id, number)

    settings = {"budget": 10, "max_candidates": 10, "generation_size": 2, "lag": 1}
    with open_run(store, write_problem(tmp_path / "p"), **settings) as session:
        session.run(steered)
        sources = session.search.history, session.writer.cases()
        learned_from = [{case.operator for case in source.recent(99)} for source in sources]
    assert learned_from[0] == learned_from[1] and "added" not in learned_from[0]
    good, poor, broken = results(store)
    assert (good, poor) == ("It scores -0.01, a new best.", "It scores -676.5; the best is -0.01.")
    assert broken.startswith("It failed: ") and "ZeroDivisionError" in broken
    assert not rows(store, "from failures where cause like 'ZeroDivisionError%'")

    summary, cases = (
        summarise(store, "r"),
        rows(store, "from episodes where generation > 0 order by generation, slot"),
    )
    added = [case for case in cases if case["operator"] == "added"]
    assert [(case["cause"], len(case["units"]), case["path"]) for case in added[:2]] == [
        ("added", 12, [])
    ] * 2
    assert added[0]["candidate_id"] in {case["parent_id"] for case in cases}
    assert summary.run.work == pytest.approx(sum(case["work"] for case in cases)) and summary.run.work <= 10
    assert summary.run.candidates == summary.savings.row["proposals"] == 10
    assert summary.savings.row["evaluated_in_full"] == sum(
        c["score"] is not None for c in cases if c not in added
    )
    assert session.search.latest.memory.outcomes == sum(c["cause"] not in (None, "added") for c in cases)


def test_one_in_the_last_generation_is_evaluated_if_there_is_budget_and_else_waits(store, tmp_path, cli_here):
    def steered(run_id, number):
        play(run_id, number)
        if number == 1:
            for expression in ("2 * x", "3 * x + 7"):
                evoalloc.add(run_id, code=line(expression), store=store.root)

    with open_run(
        store, write_problem(tmp_path / "p", evaluator=FEW), allocator="full", budget=2, max_candidates=1
    ) as session:
        session.run(steered)
    assert [bool(each) for each in results(store)] == [True, False]
    shown = " ".join(cli_here("show", "r").stdout.split())
    assert "Waiting added the given text The run ended first. Resume it, with a higher limit" in shown

    with resume(store, "r", [Layer("the test", {"budget": 3})]) as session:
        session.run(play)
    (ended,) = rows(store, "from runs")
    assert (ended["work"], ended["candidates"], ended["best_score"], ended["holdout_best_score"]) == (
        3,
        1,
        0,
        0,
    )


def test_a_denied_program_gets_the_rest_of_its_evaluation(store, tmp_path):
    run(store, write_problem(tmp_path / "p"), allocator="learned", max_candidates=4, budget=None)
    denied = rows(store, "from cases where outcome is null and work > 0")[0]
    assert "It has ended" in evoalloc.add("r", code=denied["code"], store=store.root)
    with resume(store, "r") as session:
        session.run(play)
    (again,) = rows(store, "from episodes where operator = 'added'")
    assert (again["reopens"], len(again["units"])) == (denied["candidate_id"], 12)
    assert again["work"] + denied["work"] == pytest.approx(1)
    with pytest.raises(BadInput, match=r"it repeats g\d-\d, which scores"):
        evoalloc.add("r", code=denied["code"], store=store.root)


@pytest.mark.parametrize(("budget", "confirmed"), [(7, True), (2, False)])
def test_a_noisy_one_is_confirmed_if_there_is_room_and_can_win_the_run_off(
    store, tmp_path, budget, confirmed
):
    noisy = "import random\n" + FEW.replace("return -abs", "return random.SystemRandom().random() - abs")
    problem = write_problem(tmp_path / "p", evaluator=noisy.replace("def holdout", "def unused"))
    with open_run(store, problem, budget=budget, target=-1) as session:
        evoalloc.add("r", code=line("3 * x + 7"), store=store.root)
        session.run(play)
    (case,), (ended,) = rows(store, "from episodes where operator = 'added'"), rows(store, "from runs")
    assert bool(case["confirmations"]) == confirmed
    assert ("no room to confirm" not in results(store)[0]) == confirmed
    assert bool(ended["final_repeats"] and ended["best_id"] == case["candidate_id"]) == confirmed


def test_the_command_refuses_at_once_what_the_screen_would(store, tmp_path, cli_here):
    run(store, write_problem(tmp_path / "p", FRAMED, FEW), allocator="full", target=-30)
    good = line("2 * x", FRAMED)
    as_saved = "\ufeff" + good.replace("math\n", "math  \n").rstrip().replace("\n", "\r\n")
    (tmp_path / "mine.py").write_bytes(as_saved.encode())
    assert "passes the screen" in cli_here("add", "r", "mine.py").stdout
    for text, cause in {
        good: "repeats one that is added already",
        line("0.5 * x + 1.0  # the same", FRAMED): "it repeats g0-0, which scores -22.25",
        line("2 * (x", FRAMED): "it is not valid Python",
        good.replace("math", "os"): "line 1 is `import os`, where the run's programs have `import math`",
        good.replace("# EVOLVE-BLOCK-END\n", ""): "Give each block both markers",
        "def f(x):\n    return x\n": "changes text outside the evolve blocks",
        line(f"x + len('{'x' * 1_000_000}')", FRAMED): "characters, and the limit is",
        "\n": "mine.py is empty",
    }.items():
        (tmp_path / "mine.py").write_text(text)
        refused = cli_here("add", "r", "mine.py")
        assert refused.returncode == 2 and cause in refused.stderr, cause
    assert "Cannot read gone.py" in cli_here("add", "r", "gone.py").stderr
    assert [request.code for request in Inbox(store.run_folder("r")).read()] == [good]


def test_a_program_of_several_files_takes_the_rest_from_the_best(tmp_path):
    names = "pkg/a.py", "pkg/sub/a.py", "pkg/b.py"
    seed, best = (bundle.join(dict.fromkeys(names, text)) for text in ("x = 0\n", "x = 1\n"))

    def values(path, text=None):
        if text:
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_text(text)
        code = Submission.read(tmp_path / path, names).program(names, best, [seed])
        return [text.split()[-1] for text in bundle.split(code, names).values()]

    assert values("b.py", "x = 2") == ["1", "1", "2"]
    assert values("repo/pkg/sub/a.py", "x = 3\n") == values("repo") == ["1", "3", "1"]
    assert values("all.txt", bundle.for_reading(seed).replace("0", "4")) == ["4"] * 3
    with pytest.raises(BadInput, match="not clear which"):
        values("a.py", "x = 5\n")
    with pytest.raises(BadInput, match=r"holds none of pkg/a\.py"):
        values("repo/pkg")
