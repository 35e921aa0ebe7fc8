"""Prefect's UI in Chromium, on a machine where EvoAlloc 0.1.0 once ran with an older Prefect."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import pytest
from playwright.sync_api import expect, sync_playwright

from flows.evolve import evolve
from flows.server.connection import using
from tests.support.runs import open_run, rows
from tests.support.ui import MARKUP, SEED, Ui, living, until

STAGES = ["mutate", "screen", "allocate", "evaluate", "consolidate"]
ROUNDS = 20
# With no GPU, drawing the graph 60 times a second takes a whole core.
FEW_FRAMES = """
window.requestAnimationFrame = draw => setTimeout(() => draw(performance.now()), 250);
window.cancelAnimationFrame = clearTimeout;
"""


@pytest.fixture(scope="module")
def ui(tmp_path_factory, older_database):
    with Ui(tmp_path_factory.mktemp("browsed"), older_database) as ui:
        yield ui


@pytest.fixture(scope="module")
def page(ui):
    """A browser that can reach nothing but the UI, and must try nothing else."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH")
    own, strays = (f"{ui.origin}/", f"blob:{ui.origin}/"), []
    with sync_playwright() as playwright:
        # The resolver keeps it in. Routing requests through Playwright would turn its cache off.
        address = ui.origin.removeprefix("http://")
        only_the_ui = f"--host-resolver-rules=MAP {address} {address}, MAP * ~NOTFOUND"
        browser = playwright.chromium.launch(executable_path=chromium, args=[only_the_ui])
        page = browser.new_page(
            reduced_motion="reduce", extra_http_headers={"Accept-Encoding": "identity"}
        )  # spares the server gzip
        page.add_init_script(FEW_FRAMES)
        page.on("request", lambda sent: sent.url.startswith(own) or strays.append(sent.url))
        page.set_default_timeout(90_000)
        expect.set_options(timeout=90_000)
        yield page
    assert strays == []


def click(page, control, address):
    with page.expect_response(address) as sent:
        control.click()
    assert sent.value.ok, f"{sent.value.status} from {sent.value.url}"
    return sent.value


def test_a_schedule_from_the_database_of_an_older_prefect_stays(ui, older_database):
    assert [each["slug"] for each in ui.deployment()["schedules"]] == ["evolve"]
    flows = [each["name"] for each in ui.post("/flows/filter", {"sort": "NAME_ASC"})]
    assert flows == ["evolve", "resume", "steer"]
    assert (ui.folder / "home/prefect.db").read_bytes() == older_database.read_bytes()


def test_the_form_starts_a_run_with_a_graph_and_artifacts(ui, page):
    ui.problem("clicked")
    page.goto(f"{ui.origin}/v2/deployments/deployment/{ui.deployment()['id']}/run")
    for field, text in {"problem": "clicked", "budget": "3", "seed": "1", "run_id": "clicked"}.items():
        page.get_by_label(f"{field} (").fill(text)

    expect(page.get_by_text("Names the run, in place of the Run Name above.")).to_be_visible()
    assert "`" not in page.locator("main").inner_text()
    flow_run = click(page, page.get_by_role("button", name="Submit"), "**/create_flow_run").json()["id"]
    ui.completes(flow_run)

    # The graph is a canvas: check what it is drawn from, and the list under it.
    (generation,) = ui.flow_runs(name={"any_": ["clicked generation 1"]})
    until(lambda: len(ui.get(f"/flow_runs/{generation['id']}/graph-v2")["nodes"]) == len(STAGES))
    with page.expect_response(f"**/{generation['id']}/graph-v2*") as graph:
        page.goto(f"{ui.origin}/v2/runs/flow-run/{generation['id']}")
    assert [node["label"].partition("-")[0] for _, node in graph.value.json()["nodes"]] == STAGES
    expect(page.locator("canvas").first).to_be_visible()
    page.get_by_role("tab", name="Task Runs").click()
    for stage in STAGES:
        expect(page.get_by_role("link", name=re.compile(f"^{stage}-"))).to_be_visible()

    page.goto(f"{ui.origin}/v2/runs/flow-run/{flow_run}")
    page.get_by_role("tab", name="Artifacts").click()
    program = MARKUP.replace("\x1b", "\\x1b")
    said = {"progress": "3.0 of 3", "decisions": "FULL_EVAL", "strategy": "force", "best-program": program}
    said["saving"] = "Evaluating every candidate"
    for topic, text in said.items():
        page.get_by_role("link", name=f"clicked-{topic}").click()
        page.wait_for_url("**/artifacts/artifact/**")
        expect(page.locator("main")).to_contain_text(text)
        expect(page.locator("#injected")).to_have_count(0)
        page.go_back()


def press(page, ui, flow_run, button, address):
    page.goto(f"{ui.origin}/v2/runs/flow-run/{flow_run}")
    page.get_by_role("button", name="Open menu").first.click()
    page.get_by_role("menuitem", name=button).click()
    click(page, page.get_by_role("dialog").get_by_role("button", name=button), address)


def test_pause_stores_the_call_in_flight_and_starts_no_other_and_resume_goes_on(ui, page):
    gate, before = ui.problem("steered", held=True), set(ui.process.children(recursive=True))
    in_flight = gate.with_suffix(".reached")  # each call makes it, and lasts until it is removed
    flow_run = ui.submit(
        problem="steered", run_id="steered", allocator="full", budget=5, seed=1, settings="generation_size=4"
    )
    until(in_flight.exists)
    processes = set(ui.process.children(recursive=True)) - before

    press(page, ui, flow_run, "Pause", "**/set_state")
    until(lambda: rows(ui.store, "from steering", "steered"))
    assert ui.store.is_running("steered")
    in_flight.unlink()
    until(lambda: not living(processes) or in_flight.exists())

    assert not in_flight.exists()
    (journal,) = (ui.store.run_folder("steered") / "journals").iterdir()
    assert (
        journal.read_text().count('"key": "evaluation/') == 1 < journal.read_text().count('"key": "proposal/')
    )
    assert [run["status"] for run in ui.runs("steered")] == ["paused"]
    state = ui.get(f"/flow_runs/{flow_run}")["state"]
    assert (state["type"], state["name"], state["state_details"]["pause_timeout"]) == (
        "PAUSED",
        "Paused",
        None,
    )

    page.goto(f"{ui.origin}/v2/deployments/deployment/{ui.deployment('steer')['id']}/run")
    program = SEED.replace("3.0", "4.0").replace("7.0", "5.0")
    for field, text in {"run_id": "steered", "hint": "Lower Y.", "program": program}.items():
        page.get_by_label(f"{field} (").fill(text)
    ui.completes(click(page, page.get_by_role("button", name="Submit"), "**/create_flow_run").json()["id"])
    gate.unlink()
    press(page, ui, flow_run, "Resume", "**/resume")
    ui.completes(flow_run)

    assert [(run["status"], run["work"], run["best_score"]) for run in ui.runs("steered")] == [
        ("completed", 5, 0)
    ]
    asked = rows(ui.store, "select kind, result from steering order by request_id", "steered")
    assert [tuple(each.values()) for each in asked] == [
        ("pause", ""),
        ("hint", ""),
        ("add", "It scores 0, a new best."),
    ]
    generations = [
        (each["name"][-1], each["state_name"])
        for each in ui.flow_runs(parent_flow_run_id={"any_": [flow_run]})
    ]
    assert generations[:3] == [("0", "Completed"), ("1", "Paused"), ("1", "Completed")]


@contextmanager
def two_runs(ui):
    """Gives a function for each, which lets it go on by a generation. So a run writes during every click."""
    gates = {name: ui.problem(name, held=True) for name in ("left", "right")}
    settings = {"allocator": "full", "generation_size": 1, "workers": 1, "budget": ROUNDS + 1}

    def run(name):
        with open_run(ui.store, ui.folder / name, name, **settings) as session, using(f"{ui.origin}/api"):
            evolve(name)
        return session.run_row().work

    def go_on(name):
        waiting = gates[name].with_suffix(".reached")
        until(lambda: waiting.exists() or runs[name].done())
        waiting.unlink()

    with ThreadPoolExecutor() as pool:
        runs = {name: pool.submit(run, name) for name in gates}
        try:
            yield [partial(go_on, name) for name in gates]
        finally:
            for gate in gates.values():
                gate.unlink()
    assert [each.result() for each in runs.values()] == [settings["budget"]] * 2


def test_every_click_takes_effect_while_two_runs_write(ui, page):
    deployment = ui.deployment()
    schedules = f"/deployments/{deployment['id']}/schedules"
    (schedule,) = ui.get(schedules)
    ui.request("PATCH", f"{schedules}/{schedule['id']}", {"active": True})
    page.set_viewport_size({"width": 1024, "height": 400})  # less to draw
    page.goto(f"{ui.origin}/v2/deployments/deployment/{deployment['id']}/run")
    ui.process.suspend()  # its server goes on, but nothing starts the runs that are submitted
    with two_runs(ui) as (left_writes, right_writes):
        for number in range(ROUNDS):
            page.get_by_label("run_id (").fill(f"submitted-{number}")
            left_writes()
            made = click(page, page.locator("button[type=submit]"), "**/create_flow_run").json()
            assert ui.get(f"/flow_runs/{made['id']}")["parameters"]["run_id"] == f"submitted-{number}"

            switch = page.locator("[role=switch][aria-label^=toggle]")
            expect(switch).to_be_checked()
            right_writes()
            for active in False, True:  # the page would take 30 s to see it resumed through the API
                click(page, switch, f"**/schedules/{schedule['id']}")
                assert [each["active"] for each in ui.get(schedules)] == [active]
                expect(switch).to_be_checked(checked=active)
            page.go_back()
