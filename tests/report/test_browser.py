"""Pages in Chromium. Every test also finds no console error, no request and no sideways scrolling."""

import io
import json
import random
import shutil
import threading
from dataclasses import replace

import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import expect, sync_playwright
from rich.console import Console

from evoalloc.report import watch
from evoalloc.report.page import render
from evoalloc.terminal.run_facts import summarise
from evoalloc.terminal.summary import print_summary
from evoalloc_core.programs import bundle
from evoalloc_core.records import tables
from flows.pages import Pages
from tests.storage import sample
from tests.storage.sample import FINISHED, candidate, case, evaluation, strategy
from tests.support.model_server import ModelServer
from tests.support.runs import SEED, open_run, play, run, write_problem
from tests.support.scripted import edit, served_by

MARKUP = "</script><!--<img id=injected src=x><a href=x>a</a> {{ 7 }} &amp; \x1b[31m"
SHOWN = MARKUP.replace("\x1b", "\\x1b")


@pytest.fixture(scope="module")
def window():
    """Each test opens a tab in it, since a new window takes Chromium seconds."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )
        context = browser.new_context(viewport={"width": 390, "height": 800})
        context.new_page()  # or the window would close with its last tab
        yield context


@pytest.fixture
def visit(window, store, tmp_path):
    file, faults = tmp_path / "report.html", []
    page = window.new_page()
    page.set_default_timeout(120_000)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: request.url == file.as_uri() or faults.append(request.url))

    def open_report(name):
        file.write_text(render(store, name))
        assert file.stat().st_size < 15_000_000
        page.goto(file.as_uri())
        page.wait_for_selector("main[aria-busy=false]")
        return page

    yield open_report
    assert faults == []
    assert page.locator("#injected, a, img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.close()


def commit(store, rows, run_id="r", **changes):
    with store.create(run_id) as writer:
        writer.commit(rows, replace(FINISHED, **changes), "")


def part(page, title):
    return page.locator("#story details", has=page.get_by_text(title, exact=True)).locator("pre, ol")


def test_a_click_tells_a_candidates_story_as_text(store, visit):
    said = {"strategy_id": MARKUP, "step": 0, "shadow": False, "action": "FULL_EVAL", "reason": MARKUP}
    lesson = {"experience_id": "e1", "status": "active", "applies_when": MARKUP, "tendency": MARKUP}
    rows = [
        *sample.ROWS[:3],
        candidate("seed", 0, parent=None, code="a\nb\nc\n"),
        candidate("c1", code=f"a\n{MARKUP}\nc\n", description=MARKUP, model=MARKUP),
        candidate("c2", 2),
        case("seed", 0, parent=None, cause="seed", score=10.0),
        case("c1", path=("FULL_EVAL",), cause="strategy", strategy_id=MARKUP, score=11.0, feedback=MARKUP),
        case("c2", 2, path=("DISCARD",), cause="explore", strategy_id="s2", score=8.0),
        tables.Decision(candidate_id="c1", generation=1, **said),
        tables.Experience(generation=1, support=("c2",), **lesson),
        strategy("s2", "active", text=MARKUP),
        sample.call(1, 100, 0.5),
        sample.notice(MARKUP),
    ]
    commit(store, rows, error=MARKUP, cost=0.5)
    page = visit("r")
    expect(page.locator("#story h3")).to_have_text("c2: 8")

    page.locator("#tree").scroll_into_view_if_needed()
    point = page.locator("#tree .scatterlayer .point[d*='A']").bounding_box()  # the only circle
    page.mouse.click(point["x"] + point["width"] / 2, point["y"] + point["height"] / 2)
    expect(page.locator("#story h3")).to_have_text("c1: 11")
    assert part(page, "Code").text_content() == f"a\n{SHOWN}\nc"
    assert part(page, "Change from its parent").locator("span").all_text_contents() == [
        *("  a", "- b", f"+ {SHOWN}", "  c")
    ]
    assert part(page, "Feedback").text_content() == page.locator("#story .stored").text_content() == SHOWN
    assert part(page, "The allocator's reasons").text_content().endswith(SHOWN)
    assert page.locator(".notice").all_text_contents() == [SHOWN, SHOWN]
    assert "<a href=x>a</a>" in page.locator("#mix .xtick").first.text_content()

    page.get_by_role("button", name="Parent").press("Enter")
    expect(page.locator("#story h3")).to_have_text("seed: 10, seed")
    page.locator("summary", has_text="e1").press("Enter")
    page.get_by_role("button", name="c2").press("Enter")
    expect(page.locator("#story h3")).to_have_text("c2: 8")
    page.get_by_role("button", name="Money").click()
    expect(page.locator("#progress")).to_contain_text("US dollars")
    expect(page.locator("#progress")).to_contain_text("strategy adopted")


def test_a_models_markup_stays_text_on_the_page_in_the_terminal_and_in_artifacts(store, tmp_path, visit):
    def script(request):
        if request.schema == "decision":
            return {"action": "FULL_EVAL", "reason": MARKUP, "experience_ids": []}
        return edit(f"2.0  # {MARKUP}", MARKUP)

    evaluator = (
        f"def evaluate(path):\n    return {{'score': len(open(path).read()), 'feedback': {MARKUP!r}}}\n"
    )
    problem = write_problem(tmp_path / "problem", evaluator=evaluator)
    asked = {"budget": 1, "allocator.batch": False}
    with ModelServer(script) as server, open_run(store, problem, **asked, **served_by(server)) as session:
        session.run(play)
        artifacts = {each.topic: each.content for each in Pages(session).render()}
    assert visit("r").locator("#story").text_content().count("<img id=injected") == 5

    program = MarkdownIt().render(artifacts["best-program"])
    assert "&lt;img id=injected" in program and "<img" not in program and "\x1b" not in program
    fence, _, inside = artifacts["decisions"].partition("text\n")
    assert "<img id=injected" in inside
    assert set(fence) == {"`"}
    assert inside.index(fence) == len(inside) - len(fence)
    assert "\x1b" not in inside
    summary, terminal = summarise(store, "r"), io.StringIO()
    print_summary(replace(summary, strategy=MARKUP), Console(file=terminal, width=200, color_system=None))
    assert SHOWN in terminal.getvalue() and "evoalloc report r" in terminal.getvalue()


def test_a_run_with_no_valid_candidate_says_why_first(store, tmp_path, visit):
    evaluator = f"""
        def evaluate(path):
            return {{"score": 1, "valid": open(path).read() == {SEED!r}, "feedback": "Jobs overlap."}}
    """
    run(store, write_problem(tmp_path / "problem", evaluator=evaluator), budget=2, allocator="full")
    page = visit("r")
    expect(page.locator("h1")).to_have_text("Nothing has beaten the seed.")
    expect(page.locator("section").first).to_contain_text("Jobs overlap.")
    page.locator("[data-candidate]").first.click()
    expect(page.locator("#story h3")).to_contain_text("failed")


def test_a_denied_candidate_is_titled_with_its_fate(store, visit):
    rows = [*sample.ROWS[:3], candidate("seed", 0, parent=None), candidate("c1"), candidate("c2", 2)]
    rows += [
        case("seed", 0, parent=None, cause="seed", score=10.0),
        case("c1", path=("DISCARD",)),
        case("c2", 2, path=("PARTIAL_EVAL", "STOP"), units=(0,), unit_scores=(1.0,), work=0.1),
    ]
    commit(store, rows)
    page = visit("r")
    expect(page.locator("#story h3")).to_have_text("c2: stopped early")
    page.get_by_role("button", name="Previous").click()
    expect(page.locator("#story h3")).to_have_text("c1: never evaluated")


def test_a_comparison_has_the_saving_curves_and_what_was_left_out(store, visit):
    for seed, arm, work in [(1, "full", 4), (1, MARKUP, 1), (2, "full", 4), (2, MARKUP, 1), (3, "full", 4)]:
        rows = [*sample.ROWS[:3], evaluation("c2", 2, "strategy", 8.0, work)]
        began = f"2026-01-02T03:0{seed}:0{9 - work}+00:00"
        commit(store, rows, f"c.{work}.{seed}", comparison="c", arm=arm, seed=seed, started_at=began)
    page = visit("c")
    expect(page.locator("h1")).to_contain_text("of “full” with 75% less work, but it takes 5 seeds")
    expect(page.locator(".notice")).to_contain_text("1 run left out")
    expect(page.locator("#curves .js-fill")).to_have_count(2)
    assert "<a href=x>a</a>" in page.locator("#curves .legend").text_content()


def test_the_page_opens_with_each_files_change_and_draws_the_front(store, visit):
    files = {"same.py": "x = 1\n", "<i>.py": "y = 1\n"}
    objectives = {"loss": "minimize", MARKUP: "maximize", "size": "minimize"}
    config = json.dumps({"evaluation": {"objectives": objectives, "constraints": ["size < 9"]}})
    rows = [*sample.ROWS[:3], candidate("seed", 0, parent=None, code=bundle.join(files))]
    rows += [
        candidate(name, 2, n, code=bundle.join(files | {"<i>.py": MARKUP})) for n, name in enumerate("ab")
    ]
    rows += [
        case(name, generation, score=score, metrics={MARKUP: other, "size": size})
        for name, generation, score, other, size in [
            ("seed", 0, 10, 1, 7),
            ("a", 2, 8, 2, 6),
            ("b", 2, 9, 3, 5),
        ]
    ]
    asked = {"requested_at": FINISHED.started_at, "text": MARKUP}
    rows += [tables.Steering(request_id="1", kind="hint", generation=2, **asked)]
    commit(store, rows, best_id="a", front=("a", "b"), config=config)
    page = visit("r")
    first = page.locator("section").first
    expect(first).to_contain_text("changes 1 of the seed's 2 files")
    assert first.locator(".removed, .added").all_text_contents() == ["- y = 1", f"+ {SHOWN}"]
    assert "EVOLVE-BLOCK" not in page.locator("main").inner_text() + page.locator("#story").text_content()
    expect(page.locator(".members")).to_contain_text("evoalloc best r --candidate b --store")

    expect(page.locator("section", has_text="Your request")).to_contain_text(f"hint: {SHOWN}")

    drawn = "front.data.map(trace => [trace.name, trace.x, trace.y])"
    assert page.evaluate(drawn) == [["beaten", [1], [10]], ["the front", [2, 3], [8, 9]], ["seed", [1], [10]]]
    page.get_by_label("Across").select_option("size")
    assert page.evaluate(drawn)[1] == ["the front", [6, 5], [8, 9]]


def test_a_watched_page_follows_the_run_and_keeps_the_readers_place(store, tmp_path, window, monkeypatch):
    monkeypatch.setattr(watch, "PAUSE", 0)
    monkeypatch.setattr(watch, "SHARE", 1)
    file, began, page = tmp_path / "a #1.html", threading.Event(), window.new_page()
    watching = threading.Thread(target=watch.keep_fresh, args=(store, "r", file, began.set), daemon=True)
    going, height = replace(FINISHED, status="running"), "tree.getBoundingClientRect().top"
    with store.create("r") as writer:
        writer.commit(sample.ROWS, going, "")
        watching.start()
        assert began.wait(120)
        page.set_default_timeout(120_000)
        page.goto(file.as_uri())
        page.wait_for_selector("main[aria-busy=false]")
        page.locator("#find").fill("c1")
        page.locator("#story summary", has_text="Code").click()
        before = page.evaluate(height)
        writer.commit([sample.notice("Something above it. " * 20)], going, "")
        page.wait_for_selector("main[aria-busy=false]:has-text('Something above it.')")
        expect(page.locator("#live")).to_be_visible()
        writer.commit([], FINISHED, "")
    watching.join(120)
    page.wait_for_selector("body:not(:has(#live)) main[aria-busy=false]")
    expect(page.locator(".about")).to_contain_text("completed")
    expect(page.locator("#story h3")).to_contain_text("c1")
    expect(part(page, "Code")).to_be_visible()
    assert page.evaluate(height) == pytest.approx(before, abs=2)
    assert {path.name for path in tmp_path.iterdir()} == {file.name, "store"}
    page.close()


def test_ten_thousand_long_candidates_fit_and_can_be_reached(store, visit):
    rng = random.Random(0)
    programs = [[rng.randbytes(50).hex() for _ in range(30)]]
    rows = [sample.ROWS[0], candidate("c0", 0, parent=None, code="\n".join(programs[0]))]
    for n in range(1, 10_000):
        generation = 1 + (n - 1) // 8
        parent = max(0, 8 * (generation - 1) - rng.randrange(40))
        programs.append(lines := list(programs[parent]))
        lines[rng.randrange(30)] = rng.randbytes(50).hex()
        place = (f"c{n}", generation, n % 8, f"c{parent}")
        feedback = rng.randbytes(1000).hex() + " the end"
        rows += [
            candidate(*place, code="\n".join(lines)),
            case(*place, path=("FULL_EVAL",), score=rng.random(), feedback=feedback),
        ]
    commit(store, rows)
    page = visit("r")
    expect(page.locator("#trimmed")).to_be_visible()
    assert page.locator("#tree .scatterlayer .point").count() == 10_000
    page.locator("#find").fill("c9999")
    assert part(page, "Code").text_content() == "\n".join(programs[9999])
    feedback = part(page, "Feedback").text_content()
    assert " […] " in feedback and feedback.endswith("the end")
