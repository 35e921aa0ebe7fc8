import json
import threading

import pytest

import evoalloc
from evoalloc import BadInput
from tests.support import runs

OWN_MODULE = """\
import functools
from evoalloc.kit import call

@functools.cache
def target(x):
    return 7 if x <= 0 else 3 + target(x - 1)

def miss(path, x):
    return {"score": abs(call(path, "f", x) - target(x)), "kit": call.__module__}
"""
GUEST = """
    import asyncio, logging, os, signal
    import evoalloc, mine

    def surroundings():
        root = logging.getLogger()
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        return dict(os.environ), handlers, root.handlers[:], root.level, asyncio.get_running_loop()

    async def main(scale):
        logging.basicConfig(filename="log", filemode="w", level="INFO")
        before = surroundings()
        result = evoalloc.evolve(
            initial="def f(x):\\n    return 0.5 * x + 1.0\\n", instances=lambda: [0, 2], holdout=[4],
            evaluate_instance=lambda path, x: (got := mine.miss(path, x)) | {"score": scale * got["score"]},
            direction="minimize", budget=1, seed=1, run_id="r", workers=1,
        )
        assert surroundings() == before
        logging.info("still open")
        assert (result.seed_score, result.holdout_seed_score) == (17, 32)
        assert result.best_path.read_text() == result.best_program
        more = await asyncio.to_thread(evoalloc.resume, "r", budget=2)
        assert more.candidates > result.candidates and more.work <= 2

    asyncio.run(main(2))
"""


def test_closures_run_quietly_in_a_loop_and_resume_without_their_source(
    python, cli, prefect_url, store, tmp_path
):
    (tmp_path / "mine.py").write_text(OWN_MODULE)
    assert python(GUEST, prefect_url) == ""
    log = (tmp_path / "log").read_text()
    assert "still open" in log
    assert ":prefect" not in log
    seed = runs.rows(store, "select metrics from evaluations where cause = 'seed'")[0]
    assert "evoalloc_core" not in json.loads(seed["metrics"])["kit"]  # it is the sandbox's own

    (tmp_path / "mine.py").unlink()
    before = runs.rows(store, "from runs")[0]["work"]
    done = cli("resume", "r", "--budget", 3, "--json", server=prefect_url)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["work"] > before


def test_a_folder_runs_and_a_failure_says_how_to_resume(prefect_url, store, tmp_path, capsys):
    from flows.server.connection import using

    folder = runs.write_problem(tmp_path / "problem")
    with using(prefect_url):
        result = evoalloc.evolve(folder, store=store.root, budget=1, seed=1, verbose=True)
        (folder / "initial.py").write_text("raise ValueError('broken')")
        with pytest.raises(evoalloc.EvoAllocError, match=r"evoalloc\.resume\('bad'"):
            evoalloc.evolve(folder, store=store.root, run_id="bad")
    assert result.run_id in capsys.readouterr().err
    with evoalloc.connect(store.root) as database:
        assert database.sql("select max(best_score) from progress").fetchall() == [(result.best_score,)]


def test_an_interrupt_is_not_hidden_by_a_failing_clean_up(prefect_url):
    from flows.server.connection import connected, using

    with pytest.raises(KeyboardInterrupt), using(prefect_url), connected():
        try:
            raise KeyboardInterrupt
        finally:
            raise ValueError("Task run is not set")


LOCK = threading.Lock()


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({}, "folder or name"),
        ({"problem": "x = 1\n", "evaluate": len}, "`initial`"),
        ({"initial": "x = 1"}, "either `evaluate`"),
        ({"initial": "x = 1", "evaluate": len, "holdout": [1]}, "either `evaluate`"),
        ({"initial": "x = 1", "evaluate": 3}, "must be a function"),
        ({"initial": "x = 1", "evaluate": len, "suffix": "/x"}, "`suffix`"),
        ({"initial": "x = 1", "evaluate": lambda path: LOCK.locked()}, "cannot be sent.*lock"),
        ({"initial": "x = 1", "evaluate_instance": max, "instances": [object()]}, "numbers, text"),
        ({"problem": "scheduling", "budgte": 3}, "Did you mean `budget`"),
        ({"problem": "scheduling", "settings": {"evaluation.timeout": -1}}, "evaluation.timeout"),
        ({"problem": "scheduling", "mutator": "absent"}, "no mutator 'absent'"),
    ],
)
def test_wrong_arguments_leave_no_run(store, arguments, said):
    with pytest.raises(BadInput, match=said):
        evoalloc.evolve(store=store.root, **arguments)
    assert store.run_ids() == []
