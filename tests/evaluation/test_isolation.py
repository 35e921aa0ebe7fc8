import ast
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from evoalloc_core.evaluation import sandbox


def test_no_run_leaves_anything_for_the_next(make_runner, tmp_path):
    runner = make_runner(files={"data/a": "clean", "b": "clean", "c": "clean"})
    vandal = """
        import math, os, shutil
        was = os.stat("b")
        open("b", "w").write("dirty")
        os.utime("b", ns=(was.st_atime_ns, was.st_mtime_ns))
        shutil.rmtree("data")
        os.symlink(os.environ["HOME"], "data")
        os.makedirs("new/deep")
        os.chmod("new", 0)
        for path in ("evaluator.py", os.environ["HOME"] + "/x", os.environ["TMPDIR"] + "/x"):
            open(path, "w").write("dirty")
        math.pi = 3
    """
    inspector = """
        import math, os
        assert open("b").read() == open("data/a").read() == "clean" and math.pi > 3
        assert sorted(os.listdir()) == ["b", "c", "data", "evaluator.py", "initial.py"]
        assert os.listdir(os.environ["HOME"]) == os.listdir(os.environ["TMPDIR"]) == []
        result = {"score": 1, "copied": os.stat("c").st_ctime_ns}
    """
    first = runner.result(inspector)
    assert runner.result(vandal).status == "ok"
    second = runner.result(inspector)
    assert (second.status, second.metrics) == ("ok", first.metrics)
    assert (tmp_path / "problem0" / "b").read_text() == "clean"


@pytest.mark.skipif(sys.platform != "linux", reason="needs tmpfs")
def test_a_write_that_leaves_a_files_times_alone_is_undone(make_runner, monkeypatch):
    code = """
        import mmap, os
        with open("answer", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
            result = {"score": int(mapped[:]), "copied": os.stat("other").st_ctime_ns}
            mapped[:] = b"9"
    """
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        monkeypatch.setattr(tempfile, "tempdir", folder)
        with closing(make_runner(files={"answer": "1", "other": "kept"})) as runner:
            first, second = runner.result(code), runner.result(code)
    assert (first.score, second.score, second.metrics) == (1, 1, first.metrics)


def test_bytecode_is_never_stale(make_runner):
    runner = make_runner(
        "import sys\nsys.dont_write_bytecode = False\nimport initial\ndef evaluate(path): return initial.x"
    )
    assert [runner.result(f"x = {n}").score for n in range(4)] == [0, 1, 2, 3]


def test_helper_modules_win_over_ours(make_runner):
    names = ["tasks.py", "storage/plain.py", "lib/flows.py", "server.py", "wire.py", "shutil.py"]
    runner = make_runner(files=dict.fromkeys(names, "x = 1"))
    result = runner.result("""
        import sys
        sys.path.append("lib")
        import flows, server, shutil, storage.plain, tasks, wire
        result = flows.x + server.x + shutil.x + storage.plain.x + tasks.x + wire.x
    """)
    assert result.score == 6, result.feedback
    for name in ("flows", "workspace"):
        assert "ModuleNotFoundError" in runner.result(f"import {name}").feedback


def test_the_environment_is_an_allow_list(make_runner, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    result = make_runner().result("""
        import os, sys
        assert "OPENAI_API_KEY" not in os.environ and os.environ["OPENBLAS_NUM_THREADS"] == "1"
        assert sys.flags.utf8_mode and not sys.flags.hash_randomization and sys.stdin.read() == ""
        result = len(os.listdir("/dev/fd"))  # → the standard three, two channels and this listing
    """)
    assert result.score == 6, result.feedback


def test_imports_are_preloaded_and_generators_reseeded(make_runner):
    runner = make_runner(files={"helper.py": ""})
    code = """
        import sys
        warm = [name for name in ("helper", "numpy.random", "tabnanny") if name in sys.modules]
        import helper, numpy, random, tabnanny
        result = {"score": numpy.random.random(), "other": random.random(), "warm": warm}
    """
    cold, first, second = (runner.result(code) for _ in range(3))
    assert (cold.metrics["warm"], first.metrics["warm"]) == ([], ["numpy.random", "tabnanny"])
    assert first.score != second.score
    assert first.metrics["other"] != second.metrics["other"]


def test_the_problems_modules_are_compiled_once_and_a_changed_one_is_read_anew(make_runner):
    runner = make_runner(files={"helper.py": "VALUE = 1", "tools/__init__.py": "", "tools/more.py": ""})
    code = """
        import os, sys
        compiled = []
        sys.addaudithook(lambda event, it: event == "compile" and compiled.append(os.path.basename(it[1])))
        import helper, tools.more
        result = {"score": helper.VALUE, "compiled": compiled}
    """
    cold, warm = runner.result(code), runner.result(code)
    assert (cold.metrics["compiled"], warm.metrics["compiled"]) == (
        ["helper.py", "__init__.py", "more.py"],
        [],
    )
    change = "open('helper.py', 'w').write('VALUE = 2'); import helper; result = {'score': helper.VALUE}"
    assert [runner.result(each).score for each in (change, code)] == [2, 1]


@pytest.mark.parametrize("setting", ["command", "gate"])
def test_a_command_starts_whatever_the_problems_files_are_named(make_runner, setting):
    files = dict.fromkeys(["signal.py", "subprocess.py", "threading.py"], "raise SystemExit('Imported.')")
    result = make_runner("def evaluate(path): return 7", files, **{setting: ["echo", "7"]}).result("")
    assert (result.score, result.feedback) == (7, "")


def test_a_child_is_forked_without_the_costly_clean_up_of_threads(make_runner):
    assert make_runner().result("import sys; result = {'score': int('threading' in sys.modules)}").score == 0


@pytest.mark.parametrize(
    "path", sorted(Path(sandbox.__file__).parent.glob("*.py")), ids=lambda path: path.name
)
def test_the_child_needs_only_an_old_standard_library(path):
    for node in ast.walk(ast.parse(path.read_bytes(), feature_version=(3, 9))):
        if isinstance(node, ast.Import):
            assert {alias.name.split(".")[0] for alias in node.names} <= sys.stdlib_module_names
        elif isinstance(node, ast.ImportFrom) and not node.level:
            assert node.module.split(".")[0] in sys.stdlib_module_names
