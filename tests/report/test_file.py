from dataclasses import replace

import pytest

from evoalloc.commands.report import report
from evoalloc.report import watch
from evoalloc.report.page import render
from evoalloc_core.base.errors import BadInput
from evoalloc_core.programs import bundle
from tests.storage.sample import FINISHED, ROWS, RUN, candidate, case, fill
from tests.support.runs import rows


def test_the_command_names_the_file_after_the_run(cli_here, store, tmp_path):
    fill(store)
    done = cli_here("report", "demo")
    assert (done.returncode, done.stdout) == (0, "Wrote demo.html\n")
    assert "20.0% better than the seed, but the gain is gone" in (tmp_path / "demo.html").read_text()


@pytest.mark.parametrize(
    ("name", "output", "said"),
    [
        ("dem", "old.html", "Did you mean demo"),
        ("../demo", "old.html", "cannot be a run id"),
        ("demo", "store", "not a regular file"),
        ("demo", "old.html/new.html", "Give -o another file"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(store, tmp_path, name, output, said):
    fill(store)
    (tmp_path / "old.html").write_text("old")
    with pytest.raises(BadInput, match=said):
        report(name, tmp_path / output, store.root)
    assert (tmp_path / "old.html").read_text() == "old"
    assert {path.name for path in tmp_path.iterdir()} == {"old.html", "store"}


def test_a_link_is_written_through(store, tmp_path):
    (link := tmp_path / "latest.html").symlink_to("real.html")
    report("demo", link, fill(store).root)
    assert link.is_symlink() and (tmp_path / "real.html").is_file()


def test_a_running_run_has_a_page_from_its_first_commit(store):
    with store.create("r") as writer:
        writer.commit([], RUN, "")
        assert "No program has a valid score so far." in render(store, "r")
        writer.commit(ROWS, RUN, "")
        assert "The run is still going." in render(store, "r")


def test_ctrl_c_leaves_an_ordinary_page_of_the_run_so_far(store, tmp_path):
    file = tmp_path / "r.html"

    def interrupt():
        assert 'id="live"' in file.read_text()
        raise KeyboardInterrupt

    with store.create("r") as writer:
        writer.commit(ROWS, RUN, "")
        with pytest.raises(KeyboardInterrupt):
            watch.keep_fresh(store, "r", file, interrupt)
    assert "The run is still going." in file.read_text() and 'id="live"' not in file.read_text()
    assert {path.name for path in tmp_path.iterdir()} == {"r.html", "store"}


def test_a_watch_ends_when_a_comparison_dies_with_nothing_to_compare(store, tmp_path, monkeypatch):
    monkeypatch.setattr(watch, "BETWEEN_RUNS", 0)
    with store.create("c.full.1") as writer:
        writer.commit(ROWS, replace(RUN, comparison="c", arm="full"), "")
        watch.keep_fresh(store, "c", tmp_path / "c.html", writer.close)
    page = (tmp_path / "c.html").read_text()
    assert "nothing to compare" in page and "<td>interrupted" in page and 'id="live"' not in page


def test_a_large_change_is_cut_and_says_what_is_left_out(store):
    before, after = (
        bundle.join({f"{n}.py": f"{letter} = {n}\n" * (500 if n == 0 else 1) for n in range(103)})
        for letter in "xy"
    )
    with store.create("r") as writer:
        programs = [candidate("seed", 0, parent=None, code=before), candidate("c2", code=after)]
        writer.commit(programs, FINISHED, "")
    page = render(store, "r")
    assert "+500 −500" in page and "601 more lines" in page and "3 more files" in page
    assert "--diff" in page and "--apply" not in page  # the run has no folder


def test_views_weigh_explored_cases_and_share_out_decisions(store):
    denied = {"strategy_id": "s1", "path": ("DISCARD",), "chance": 0.1, "probability": 0.25}
    cases = [
        case("a", 1, strategy_id="s1", path=("FULL_EVAL",), chance=0.1, probability=1.0, outcome="no_gain"),
        case("b", 2, outcome="new_best", **denied),
        case("c", 2, **denied),
        case("d", 3, strategy_id="s2", path=("PARTIAL_EVAL", "STOP"), chance=1.0, probability=0.0),
    ]
    with store.create("r") as writer:
        writer.commit(cases, RUN, "")

    def values(sql):
        return [tuple(row.values()) for row in rows(store, f"select {sql} order by all")]

    assert values("chance_from, candidates, known, observed from calibration") == [
        (0.05, 3, 2, 0.8),
        (0.5, 1, 0, None),
    ]
    assert values("strategy_id, since, action, share from decision_mix") == [
        ("s1", 1, "DISCARD", 2 / 3),
        ("s1", 1, "FULL_EVAL", 1 / 3),
        ("s2", 3, "STOP", 1),
    ]
