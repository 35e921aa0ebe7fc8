"""`best --diff`, `--apply` and `--candidate`, against real git."""

import codecs
import errno
import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from evoalloc import Proposal
from evoalloc.commands import inspect
from evoalloc.report.page import render
from evoalloc.terminal import best as terminal
from evoalloc_core.base.errors import BadInput
from evoalloc_core.problems.prepare import prepare
from evoalloc_core.programs.patches import SavedFile, patch
from evoalloc_core.proposal import mutator as plugins
from evoalloc_core.settings.layers import Layer
from storage.damage import Damaged
from storage.programs import scored_program
from storage.store import Store
from tasks.run.warm_start import with_seeds_from
from tests.released.stores import unpack
from tests.storage.sample import FINISHED, candidate, case
from tests.support.runs import rows, run

app = typer.Typer()
app.command()(inspect.best)

FILES = {
    "pkg/main.py": b"\xef\xbb\xbfimport os\r\n# EVOLVE-BLOCK-START\nn = 1\r\n# EVOLVE-BLOCK-END",
    "my notés.txt": b"first\r\nn = 1",
    "tool.sh": b"#!/bin/sh\n# n = 1\n",
    "real/linked.txt": "wide\r\nn = 1\r\n".encode("utf-16"),
    "untouched.txt": b"as it\r\nwas",
}
EVOLVED = ["pkg/main.py", "my notés.txt", "tool.sh", "link.txt", "untouched.txt"]
EVALUATOR = "import runpy\ndef evaluate(path):\n    return runpy.run_path(path)['n']\n"


class Counting:
    """Each generation counts one further, in every file. Its second proposal fails."""

    def propose(self, assignment, ask):
        code = assignment.parent.code
        n = int(code.partition("n = ")[2][0])
        new = f"n = {n + 1}" if assignment.candidate_id.endswith("0") else f"n = {n} / 0"
        return Proposal(code=code.replace(f"n = {n}", new), operator="counting")


def counted_to(n):
    wide = {"real/linked.txt": f"wide\r\nn = {n}\r\n".encode("utf-16")}
    return {name: data.replace(b"n = 1", b"n = %d" % n) for name, data in FILES.items()} | wide


def write(folder):
    for name, data in (FILES | {"evaluator.py": EVALUATOR.encode()}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    (folder / "tool.sh").chmod(0o751)
    (folder / "link.txt").symlink_to("real/linked.txt")


def read(folder):
    return {name: (folder / name).read_bytes() for name in FILES}


def git(folder, *arguments, given=None):
    alone = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    done = subprocess.run(
        ["git", *arguments], cwd=folder, input=given, capture_output=True, env=os.environ | alone
    )
    assert done.returncode == 0, done.stderr


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """Run `r` counts from 1 to 3. Run `heir` starts from its programs, and counts to 4."""
    root = tmp_path_factory.mktemp("patch")
    store, folder = Store(root / "store"), root / "repository" / "pkg"
    write(folder)
    settings = {"problem.files": EVOLVED, "mutator": "counting", "allocator": "full", "generation_size": 2}
    with pytest.MonkeyPatch.context() as registry:
        registry.setattr(plugins._REGISTRY, "_parts", dict(plugins._REGISTRY._parts))
        plugins.register_mutator("counting", Counting())
        run(store, folder, budget=4, **settings)
        run(store, folder, "heir", seed_from="r", target=4, **settings)
    return store, folder


@pytest.fixture
def folder(finished, monkeypatch):
    store, folder = finished
    monkeypatch.setenv("EVOALLOC_STORE", str(store.root))
    shutil.rmtree(folder.parent)
    write(folder)
    return folder


def best(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


@pytest.mark.parametrize("repository", [None, ".", "..", "../.."])
def test_git_applies_the_patch_wherever_the_repository_begins(folder, repository):
    if repository:
        git(folder / repository, "init")
    try:
        git(folder, "apply", given=best("r", "--diff").stdout_bytes)
    finally:
        shutil.rmtree(folder / (repository or ".") / ".git", ignore_errors=True)
    assert read(folder) == counted_to(3)
    assert (folder / "link.txt").is_symlink() and os.access(folder / "tool.sh", os.X_OK)


def test_apply_changes_only_what_the_search_changed_and_only_once(folder):
    untouched, names = (folder / "untouched.txt").stat(), set(folder.rglob("*"))
    assert "(score 3) to 4 files" in best("r", "--apply").stdout
    assert (folder / "untouched.txt").stat().st_ctime_ns == untouched.st_ctime_ns
    assert read(folder) == counted_to(3) and set(folder.rglob("*")) == names
    assert (folder / "link.txt").is_symlink() and (folder / "tool.sh").stat().st_mode & 0o777 == 0o751
    assert "already" in best("r", "--apply").stdout
    assert json.loads(best("r", "--apply", "--json").stdout)["written"] == []


def test_one_candidate_replaces_another_and_the_seed_undoes_both(folder, finished):
    ranked = rows(finished[0], "select candidate_id from episodes where score > 0 order by score", "r")
    seed, second, third = (row["candidate_id"] for row in ranked)
    best("r", "--apply")
    assert f"in place of {third}" in best("r", "--apply", "--candidate", second).stdout
    assert read(folder) == counted_to(2)
    best("r", "--apply", "--candidate", seed)
    assert read(folder) == FILES
    assert "is the seed" in best("r", "--apply", "--candidate", seed).stdout
    empty = best("r", "--diff", "--candidate", seed)
    assert empty.stdout == "" and "is the seed" in empty.stderr


def test_a_run_seeded_from_another_patches_the_users_own_files(folder):
    git(folder, "apply", given=best("heir", "--diff").stdout_bytes)
    assert read(folder) == counted_to(4)


def test_a_run_seeded_from_another_does_not_undo_an_edit_made_since(folder, finished):
    best("r", "--apply")
    (folder / "untouched.txt").write_bytes(b"mine")
    problem = prepare(str(folder), flags=[Layer("the test", {"problem.files": EVOLVED})]).problem
    seeds = map(problem.unpack, with_seeds_from(finished[0], "r", problem).seeds)
    found = [(seed["tool.sh"][-2], seed["untouched.txt"]) for seed in seeds]
    assert found == [(n, "mine\n") for n in "321"]


def test_an_edit_stops_every_write_and_the_way_out_keeps_it(folder):
    (folder / "untouched.txt").write_bytes(b"mine")
    with pytest.raises(BadInput, match=r"Nothing was written: untouched\.txt changed") as refusal:
        best("r", "--apply")
    assert read(folder) == FILES | {"untouched.txt": b"mine"}
    ours, theirs = map(shlex.split, str(refusal.value).splitlines()[-1].split("|"))
    git(folder, *theirs[1:], given=best(*ours[2:]).stdout_bytes)
    assert read(folder) == counted_to(3) | {"untouched.txt": b"mine"}


def test_a_missing_file_is_named(folder):
    (folder / "tool.sh").unlink()
    with pytest.raises(BadInput, match=r"tool\.sh \(missing\)"):
        best("r", "--apply")


def test_a_full_disk_leaves_every_file_as_it_was(folder, monkeypatch):
    names, room = set(folder.rglob("*")), iter(range(2))

    def fsync(_):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(BadInput, match=r"Nothing was written.*No space"):
        best("r", "--apply")
    assert read(folder) == FILES and set(folder.rglob("*")) == names


def test_a_folder_that_has_moved_takes_the_patch(folder):
    moved = folder.rename(folder.with_name("moved"))
    with pytest.raises(BadInput, match=r"is gone.*--diff \| git apply"):
        best("r", "--apply")
    (moved / "link.txt").unlink()  # git follows no link, and this one can no longer be seen
    (moved / "real/linked.txt").rename(moved / "link.txt")
    git(moved, "apply", given=best("r", "--diff").stdout_bytes)
    assert (moved / "pkg/main.py").read_bytes() == counted_to(3)["pkg/main.py"]


@pytest.mark.parametrize(
    ("place", "said"),
    [
        ("site/evoalloc_core/problems/builtin/packing", r"built-in problem.*> best\.py"),
        ("store/runs/heir/problem", "another run's copy"),
    ],
)
def test_a_folder_that_is_ours_is_never_written_to(finished, tmp_path, place, said):
    store = shutil.copytree(finished[0].root, tmp_path / "store")
    write(tmp_path / "site/evoalloc_core/problems/builtin/packing")
    definition = json.loads((path := store / "runs/r/definition.json").read_text())
    definition["problem"]["folder"] = str(tmp_path / place)
    path.write_text(json.dumps(definition))
    with pytest.raises(BadInput, match=said):
        best("r", "--apply", "--store", str(store))
    assert read(tmp_path / place) == FILES


def test_a_released_run_from_functions_has_no_files(store):
    unpack("functions", store)
    arguments = store.run_ids()[0], "--store", str(store.root)
    assert "The patch is empty" in best(*arguments, "--diff").stderr
    with pytest.raises(BadInput, match="no files to change"):
        best(*arguments, "--apply")


def test_a_run_of_format_1_has_a_patch(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "storage/formats/1.zip", tmp_path)
    kept = tmp_path / "store/runs/agent"
    git(kept / "problem", "apply", given=best("agent", "--diff", "--store", f"{tmp_path}/store").stdout_bytes)
    assert (kept / "problem/initial.py").read_text() == (kept / "best/initial.py").read_text()


def test_the_patch_outlasts_apply_and_a_damaged_copy_of_the_seed(folder, finished, tmp_path):
    store = shutil.copytree(finished[0].root, tmp_path / "store")
    whole = best("r", "--diff", "--apply").stdout_bytes
    (store / "runs/r/problem/tool.sh").write_bytes(b"\xff")
    (store / "runs/r/problem/pkg/main.py").unlink()
    assert best("r", "--diff", "--store", str(store)).stdout_bytes == whole
    (folder / "tool.sh").unlink()
    with pytest.raises(Damaged, match=r"tool\.sh is not the seed"):
        best("r", "--diff", "--store", str(store))


def test_the_printed_program_has_only_the_users_own_markers(folder):
    printed = best("r").stdout
    assert printed.count("EVOLVE-BLOCK-START") == 1 and printed.count("FILE:") == len(EVOLVED)
    answer = json.loads(best("r", "--diff", "--json").stdout)
    assert (answer["code"], answer["changed"], answer["score"]) == (printed, EVOLVED[:4], 3)


def test_the_report_offers_apply(folder, finished):
    assert "--apply" in (page := render(finished[0], "r")) and "<code>pkg/main.py</code>" in page


def test_any_candidate_but_the_seed_needs_a_score(store):
    fates = {"seed": (0, 0, 0.5), "other": (0, 1, 0.5), "crash": (1, 0, None)}
    with store.create("r") as writer:
        made = [candidate(name, generation, slot) for name, (generation, slot, _) in fates.items()]
        made += [case(name, *at, outcome="invalid", violation=by) for name, (*at, by) in fates.items()]
        writer.commit(made, FINISHED, "")
    assert scored_program(store, "r", "seed").code == "# seed\n"
    for name, said in {
        "other": "breaks a constraint",
        "crash": "it failed",
        "' or true --": "no candidate",
    }.items():
        with pytest.raises(BadInput, match=said):
            scored_program(store, "r", name)


def test_a_terminal_gets_no_escape_from_a_program(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    terminal._print(patch("a", b"", b"\x1b]0;title\x07\r\n"))
    assert capsys.readouterr().out.endswith("+\\x1b]0;title\\x07\n")


@pytest.mark.parametrize(
    ("before", "text", "after"),
    [
        (b"a\r\nb\r\n", "a\nx\ny\nb\n", b"a\r\nx\r\ny\r\nb\r\n"),
        (b"a\r\nb\nc\r\n", "x\na\nB\nc\n", b"x\r\na\r\nB\nc\r\n"),
        (b"a\rb\r", "a\nc\n", b"a\rc\r"),
        (b"a\r\nb", "a\nb\nc\n", b"a\r\nb\r\nc"),
        (b"a\nb", "a\n", b"a"),
        (b"a\n", "b", b"b\n"),
        (b"a\n", "", b""),
        (b"", "a\n", b"a\n"),
        (b"a\x0cb\xe2\x80\xa8\n--- c\n", "a\x0cb\u2028\n", b"a\x0cb\xe2\x80\xa8\n"),
        (codecs.BOM_UTF8 + b"a\n", "é\na\n", codecs.BOM_UTF8 + "é\na\n".encode()),
        ("\ufeffa\r\n".encode("utf-16-be"), "Ċ\n", "\ufeffĊ\r\n".encode("utf-16-be")),
    ],
)
def test_a_file_keeps_its_form_and_git_agrees(tmp_path, before, text, after):
    assert SavedFile.of(before).holding(text) == after
    (tmp_path / "f").write_bytes(before)
    git(tmp_path, "apply", given=patch("f", before, after))
    assert (tmp_path / "f").read_bytes() == after
