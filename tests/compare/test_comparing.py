import io
import json

import pytest
from rich.console import Console

from evoalloc.terminal.comparison_results import print_results
from evoalloc_core.analysis.compare.arms import parse_arms
from evoalloc_core.analysis.compare.curves import Curve, Point
from evoalloc_core.analysis.compare.metrics import compare
from evoalloc_core.base.errors import BadInput
from evoalloc_core.settings.evaluation import DaskSettings
from evoalloc_core.settings.layers import Layer
from flows.pages import comparison_page
from storage.curves import read_curves
from tasks.run.comparing import plan_comparison
from tasks.run.opening import runner_for, start
from tests.support.curves import curve_from_rows
from tests.support.folders import write_files
from tests.support.runs import SEED, play, rows, search_of, write_problem

PRICED = {"allocator.proposal_work": 0.5}


@pytest.fixture
def roster(store, tmp_path):
    problem = write_problem(tmp_path / "line")

    def make(arms="full", seeds=1, name=None, **settings):
        flags = [Layer("the test", {"budget": 4, "generation_size": 2, "workers": 1} | settings)]
        return plan_comparison(store, str(problem), parse_arms(arms), seeds, name=name, flags=flags)

    return make


def finish(roster, listener=lambda rows: None):
    for run_id in roster.pending():
        with roster.open(run_id) as session:
            session.listeners.append(listener)
            session.run(play)
    return roster


def test_an_interrupted_comparison_ends_as_an_unbroken_one_does(roster, store):
    def interrupt(run_id, number):
        if number == 2:
            raise KeyboardInterrupt
        play(run_id, number)

    with pytest.raises(KeyboardInterrupt), roster(name="cut", **PRICED).open("cut.full.1") as session:
        session.run(interrupt)
    finish(roster(name="cut", **PRICED))
    committed = []
    finish(roster(name="whole", **PRICED), committed.extend)
    assert search_of(store, "cut.full.1") == search_of(store, "whole.full.1")
    stored = read_curves(store, ["whole.full.1"])["whole.full.1"]
    direct = curve_from_rows(1, committed, proposal_work=0.5)
    assert stored.currency == direct.currency == "work"
    assert [pytest.approx(vars(point)) for point in stored.points] == list(map(vars, direct.points))
    assert stored.endings == direct.endings == {"full": sum(stored.endings.values())}


def test_it_is_extended_by_seeds_and_arms_and_by_nothing_else(roster, tmp_path):
    name = finish(roster()).name
    assert roster(workers=2).pending() == []
    assert roster("full,learned", 2).pending() == [
        f"{name}.{end}" for end in ("learned.1", "full.2", "learned.2")
    ]
    assert roster(budget=5).name != name
    with pytest.raises(BadInput, match=r"`budget` as 4\.0 .* now it is 5\.0"):
        roster("learned", name=name, budget=5)
    (tmp_path / "line" / "initial.py").write_text(SEED.replace("0.5", "0.6"))
    with pytest.raises(BadInput, match=r"initial\.py changed"):
        roster()


def test_it_goes_on_at_a_new_cluster_address(roster, monkeypatch):
    addresses = []

    def local(folder, problem, settings):
        addresses.append(settings.dask.address)
        return runner_for(folder, problem, settings.model_copy(update={"dask": DaskSettings()}))

    monkeypatch.setattr("tasks.run.opening.runner_for", local)
    monkeypatch.setattr("tasks.run.resuming.runner_for", local)
    given, names = ["tcp://old.invalid:8786", "tcp://new.invalid:8786", None], set()
    for address in given:
        comparison = roster(dask=address)
        with comparison.open(*comparison.pending()):
            names.add(comparison.name)
    assert (len(names), addresses) == (1, given)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"arms": "full,lerned"}, "Did you mean learned"),
        ({"arms": "full,evoalloc"}, "needs a model"),
        ({"arms": "full,learned:allocator.racng=false"}, "not a setting"),
        ({"name": "it's"}, "cannot name"),
    ],
)
def test_bad_input_is_found_before_any_run(roster, store, given, message):
    with pytest.raises(BadInput, match=message):
        roster(**given)
    assert not store.root.exists()


def test_the_command_ties_its_runs_together_and_pays_once(cli, cli_here, store, tmp_path, prefect_url):
    problem, ablated = write_problem(tmp_path / "line"), "learned:allocator.exploration_rate=0"
    command = ("compare", problem, "--allocators", f"full,{ablated}", "--seeds", 1, "--budget", 3, "--json")
    first = cli(*command, server=prefect_url)
    assert first.returncode == 0, first.stderr
    result, runs = json.loads(first.stdout), rows(store, "from runs order by started_at")
    assert [(run["comparison"], run["arm"]) for run in runs] == [
        (result["comparison"], arm) for arm in ("full", ablated)
    ]
    assert json.loads(runs[1]["config"])["allocator"]["exploration_rate"] == 0
    assert [arm["final"]["mean"]["value"] for arm in result["arms"]] == [run["best_score"] for run in runs]
    assert json.loads(cli_here(*command, server=prefect_url).stdout) == result
    assert rows(store, "from runs order by started_at") == runs


def test_the_tables_fit_80_columns_and_the_verdict_is_plain():
    def arm(work, gains):
        return [
            Curve(seed, [Point(-1.2345), Point(gain, work, int(work), 1_234_567 * int(work))], -0.012345)
            for seed, gain in enumerate(gains)
        ]

    arms = {
        "full": arm(150, [1] * 6),
        "learned:allocator.exploration_rate=0": arm(15, [2] * 6),
        "lineage-ucb": arm(140, [3, 3, 3, 0, 0, 0]),
        "random": arm(150, [0] * 6),
    }
    console = Console(file=io.StringIO(), width=200)
    print_results(compare(arms), console)
    text = console.file.getvalue()
    assert max(len(line.rstrip()) for line in text.splitlines() if "reached" not in line) <= 80
    assert (
        "learned#2 leads: it reached the mean final score of full with 89% less work than lineage-ucb."
        in text
    )
    assert "In order: learned#2, lineage-ucb, full, random." in text
    assert "To rank by total cost, set allocator.proposal_work." in text
    page = comparison_page(compare(arms)).content
    assert "| 1. learned | 2 | 15 | 15 |" in page and "| 4. random | 0 | never | 150 |" in page


@pytest.mark.parametrize(("given", "size"), [({}, 1), ({"search.archive_size": 40}, 40)])
def test_a_comparison_goes_on_with_the_archive_that_it_began_with(store, tmp_path, given, size):
    problem, arms = str(write_problem(tmp_path / "line")), parse_arms("full")
    begun = plan_comparison(store, problem, arms, 1, flags=[Layer("flags", given)])
    with begun.open(begun.pending()[0]):
        pass
    later = plan_comparison(store, problem, arms, 2)
    assert later.name == begun.name
    assert [member.settings.search.archive_size for member in later.members.values()] == [size, size]


@pytest.mark.parametrize(
    ("config", "then"),
    [
        ("max_iterations: 2", {}),
        (
            "search: {type: topk}",
            {"max_candidates": None, "provider.timeout": 300, "evaluation.timeout": 300},
        ),
    ],
)
def test_a_comparison_goes_on_with_a_peers_folder_as_it_was_read_then(store, tmp_path, config, then):
    files = {
        "initial_program.py": SEED,
        "evaluator.py": "def evaluate(path): return 1.0",
        "config.yaml": config,
    }
    problem, arms = str(write_files(tmp_path / "peer", files)), parse_arms("full")
    flags = [Layer("then", then | {"evaluation.objective": "combined_score"})]
    plan = plan_comparison(store, problem, arms, 1, flags=flags)
    old = plan.first.settings.allocator.model_copy(update={"batch": None})
    with start(
        store,
        plan.pending()[0],
        plan.first.problem,
        plan.first.settings.model_copy(update={"allocator": old}),
    ):
        pass
    assert plan_comparison(store, problem, arms, 2).name == plan.name
    assert plan_comparison(store, problem, arms, 2, flags=[Layer("flags", {"budget": 7})]).name != plan.name


def test_a_limit_on_time_leaves_the_arms_repeatable_unless_a_lag_is_given(roster):
    assert [roster(max_time=60, **given).first.settings.lag for given in ({}, {"lag": "auto"})] == [0, "auto"]
