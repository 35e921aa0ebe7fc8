"""The summary of a run: what `show` prints, and `run` at its end."""

import json
import shlex
from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.text import Text

from evoalloc.terminal.parts import facts_table, say
from evoalloc.terminal.run_facts import Summary
from evoalloc_core.base.direction import exceeds, sign_of
from evoalloc_core.base.errors import SEED_FAILED
from evoalloc_core.base.sampling import evenly
from evoalloc_core.base.text import count, duration, number, one_line, plain
from evoalloc_core.records.tables import Run
from evoalloc_core.search.steering import in_words
from storage.damage import Damaged
from storage.store import Store

STATUS_STYLES = {
    "running": "cyan",
    "completed": "green",
    "failed": "red",
    "interrupted": "yellow",
    "paused": "yellow",
}
_WARNINGS_SHOWN = 5
_REQUESTS_SHOWN = 5
_MEMBERS_SHOWN = 6
_NOTICEABLE_WAIT = 0.05


def print_summary(summary: Summary, console: Console) -> None:
    """Print a summary, ending with what to type next."""
    run = summary.run
    reason = f" ({run.stop_reason})" if run.stop_reason and not run.error else ""
    status = (run.status + plain(reason), f"bold {STATUS_STYLES.get(run.status, '')}")
    console.print(Text.assemble((summary.run_id, "bold"), "  ", status))
    about = [run.problem, run.allocator, f"seed {run.seed}", count(run.generations, "generation")]
    console.print(Text(plain(" · ".join([*about, f"{duration(run.seconds)} elapsed"])), "dim"), end="\n\n")

    styles = {"Error": "red", "Failed": "yellow", "Warning": "yellow", "Waiting": "yellow"}
    if (verdict := summary.savings.verdict()) and verdict.tone in ("bad", "doubtful"):
        styles["Saving"] = "yellow"
    console.print(facts_table((label, text, styles.get(label, "")) for label, text in _facts(summary)))
    print_next(_next_commands(summary), summary.store, console)


def print_next(commands: Iterable[str], store: Store, console: Console) -> None:
    """Suggest `evoalloc` commands, each with the flag that it needs to find this store."""
    say(console, "\nNext", "bold")
    for command in commands:
        say(console, f"  evoalloc {command}{store.flag}", "cyan")


def _facts(summary: Summary) -> Iterator[tuple[str, str]]:
    run, found = summary.run, summary.exploration
    if run.error:
        yield "Error", run.error
    yield "Best", _gain(run, run.seed_score, run.best_score)
    if run.noisy and run.best_id:
        yield "", _noise_note(run)
    if run.holdout_best_score is not None:
        yield "Holdout", _gain(run, run.holdout_seed_score, run.holdout_best_score)
    yield from _front(summary)
    yield from _candidates(summary)
    yield from summary.savings.facts()
    if found.explored:
        finds = f"{count(found.new_bests, 'new best')}, {found.beat_parent:,} more beat their parent"
        yield "Explored", f"{found.explored:,} of {found.denied:,} denied: {finds}"
    if (again := summary.reopened).denials:
        spare = f", {again.reconsidered:,} of them with leftover budget" if again.reconsidered else ""
        yield "Reopened", f"{count(again.denials, 'denial')}{spare}: {count(again.new_bests, 'new best')}"
    if summary.strategy:
        yield "Strategy", one_line(summary.strategy, 260)
    yield from _waiting(run)
    yield from _steering(summary)
    for warning in summary.warnings[-_WARNINGS_SHOWN:]:
        yield "Warning", one_line(warning, 400)
    if (earlier := len(summary.warnings) - _WARNINGS_SHOWN) > 0:
        yield "", f"{count(earlier, 'earlier warning')} in the table `notices`"


def _front(summary: Summary) -> Iterator[tuple[str, str]]:
    members = summary.front
    if not members:
        return
    shown = evenly(members, _MEMBERS_SHOWN)
    some = f", {len(shown)} of them here and all in the view `pareto`" if len(shown) < len(members) else ""
    yield "Front", f"{count(len(members), 'program')}{some}"
    width = max(len(member["candidate_id"]) for member in shown)
    for member in shown:
        values = (f"{one_line(name, 30)} {number(value)}" for name, value in member["objectives"].items())
        yield "", f"{member['candidate_id']:<{width}}  {' · '.join(values)}"
    if summary.savings.missed() or summary.exploration.explored or summary.reopened.denials:
        yield "", "Below, a new best is any program that joins the front."


def _waiting(run: Run) -> Iterator[tuple[str, str]]:
    if (waited := run.waiting_seconds or 0) >= max(1, _NOTICEABLE_WAIT * run.seconds):
        saving = f"about {duration(waited)} of the {duration(run.seconds)}"
        yield "Time", f"--lag auto would have saved {saving}, but such a run does not repeat exactly"


def _steering(summary: Summary) -> Iterator[tuple[str, str]]:
    done = [each for each in summary.steering if each.generation is not None]
    done.sort(key=lambda each: each.generation or 0)
    for request in done[-_REQUESTS_SHOWN:]:
        yield "Steered", one_line(f"generation {request.generation}: {in_words(request)}", 500)
    if (earlier := len(done) - _REQUESTS_SHOWN) > 0:
        yield "", f"{count(earlier, 'earlier request')} in the table `steering`"
    waiting = [each for each in summary.steering if each.generation is None and each.kind != "pause"]
    for request in waiting:
        yield "Waiting", one_line(in_words(request), 500)
    if waiting and summary.run.status == "completed":
        yield "", "The run ended first. Resume it, with a higher limit if need be, for that to take effect."
    if any(each.generation is None and each.kind == "pause" for each in summary.steering):
        going = summary.run.status == "running"
        yield (
            "Paused",
            "It stops once what is in flight is stored."
            if going
            else "No schedule continues it until you resume it.",
        )


def _candidates(summary: Summary) -> Iterator[tuple[str, str]]:
    run, failed = summary.run, summary.failures
    yield "Candidates", summary.savings.fates()
    fates = summary.savings.row
    others = fates["evaluated_in_full"] + fates["stopped_early"] + fates["never_evaluated"]  # no repeats
    if failed.commonest and failed.candidates > others:
        share = f"{min(failed.candidates, run.candidates):,} of {count(run.candidates, 'candidate')}"
        if not others:
            share = f"Every candidate{' that was no repeat' * (failed.candidates < run.candidates)}: {share}"
        yield "Failed", f"{share}; {failed.with_commonest:,} with {one_line(failed.commonest, 300)}"


def _noise_note(run: Run) -> str:
    timed = json.loads(run.config or "{}").get("evaluation", {}).get("timing")
    if timed and run.best_score == run.seed_score:
        return "No candidate was shown to be over 2% faster."
    if not run.final_repeats:
        return "Scores are noisy, and this one helped to choose the program, so it may be luck."
    fresh = count(run.final_repeats, "fresh evaluation")
    text = f"timed in turns with the seed, in {fresh}" if timed else f"from {fresh} after a noisy search"
    if run.best_low is not None:
        text += f"; 90% interval {number(run.best_low)} to {number(run.best_high)}"
    if run.gain_low is not None and run.gain_high is not None and run.best_score != run.seed_score:
        text += f", gain {number(run.gain_low)} to {number(run.gain_high)}"
        text += ", which is within noise" if run.gain_low <= 0 <= run.gain_high else ""
    return text


def _gain(run: Run, seed: float | None, best: float | None) -> str:
    if best is None:
        return "no program has a score"
    if seed is None:
        return f"{number(best)}; the seed has no score"
    if not gain_of(run, seed, best):
        return f"{number(best)}, the same as the seed"
    return f"{number(best)}, {change(run, seed, best)} than the seed's {number(seed)}"


def gain_of(run: Run, seed: float, best: float) -> float:
    """Positive when better, and 0 when the two differ only by rounding."""
    return sign_of(run.direction) * (best - seed) if exceeds(best, seed) or exceeds(-best, -seed) else 0.0


def change(run: Run, seed: float, best: float) -> str:
    """How the best score differs from the seed's, as in `2.5% better`."""
    if not (gain := gain_of(run, seed, best)):
        return "No change"
    size = f"{abs(gain / seed):,.1%}" if seed and abs(gain / seed) >= 0.001 else number(abs(gain))
    return f"{size} {'better' if gain > 0 else 'worse'}"


def _next_commands(summary: Summary) -> Iterator[str]:
    if (summary.run.error or "").startswith(SEED_FAILED):
        from tasks.run.state import Definition  # slow to import, and seldom needed

        problem = Definition.load(summary.store.run_folder(summary.run_id)).problem
        yield f"check {shlex.quote(str(problem.folder))}"
    if summary.run.status in ("failed", "interrupted", "paused"):
        yield f"resume {summary.run_id}"
    if summary.run.best_id:
        yield f"best {summary.run_id}"
    if summary.run.best_id not in (None, "g0-0"):
        yield f"best {summary.run_id} --diff"
        if _can_be_applied(summary):
            yield f"best {summary.run_id} --apply"
    yield f"report {summary.run_id}"
    yield f"sql \"from progress where run_id = '{summary.run_id}' order by generation\""


def _can_be_applied(summary: Summary) -> bool:
    from tasks.run.applying import has_own_files
    from tasks.run.state import Definition

    try:
        return has_own_files(Definition.load(summary.store.run_folder(summary.run_id)).problem)
    except Damaged:
        return False
