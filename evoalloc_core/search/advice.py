"""Warnings that a run gives its user, each once."""

from collections.abc import Iterator

from evoalloc_core.allocation.allocator import Allocator, Conferring
from evoalloc_core.allocation.racing.fronts import NO_RACE, can_race
from evoalloc_core.base.journal import MemoryJournal, digest
from evoalloc_core.base.text import money
from evoalloc_core.budget.ledger import Ledger
from evoalloc_core.budget.prices import Prices
from evoalloc_core.evaluation.constraints import why_failed
from evoalloc_core.evaluation.containment import gaps
from evoalloc_core.search.archive import LENGTH
from evoalloc_core.search.checkpoint import Checkpoint
from evoalloc_core.search.search import Search
from evoalloc_core.settings.evaluation import EvaluationSettings

LONG_ENOUGH = 60
MUCH_WAITING = 0.4
ENOUGH_CANDIDATES = 30
NOTICEABLE_SAVING = 0.05
SCORE_ONLY = ("cascade", "halving", "race", "rpm")
"""The baselines that know of no further objective."""


def warnings(search: Search, checkpoint: Checkpoint, *, final: bool) -> Iterator[tuple[str, str]]:
    """A topic and a text for each thing that is amiss."""
    ledger = checkpoint.ledger
    if not ledger.candidates and (missing := gaps(search.settings.sandbox)):
        yield ("sandbox", f"{' '.join(missing)} Set sandbox.required to make this an error.")
    if search.coding_agent:  # again if a resume changes the command
        yield f"agent {digest(search.coding_agent.notice)}", search.coding_agent.notice
    seed = search.history.get(checkpoint.seed_id)
    if seed and (absent := [m for m in search.settings.search.diversity if m not in (*seed.metrics, LENGTH)]):
        offered = ", ".join([*seed.metrics, LENGTH])
        yield (
            "diversity",
            f"search.diversity names {absent[0]}, which the seed does not report. It has: {offered}.",
        )
    yield from _about_metrics(search, checkpoint)
    if (
        seed
        and not (search.plan.divisible or search.plan.further)
        and (text := _without_steps(search.settings.evaluation))
    ):
        yield "steps", text
    yield from allocation_losses(ledger, search.driver.pace(checkpoint).prices, search.allocator)
    ask = search.gateway.bind(MemoryJournal(), checkpoint.generation)
    situation = search.driver.situation(checkpoint.generation + 1, checkpoint, ask)
    yield from ((topic, text) for topic, text in search.driver.warnings(situation).items() if text)
    if situation.needs_proof and (text := situation.proof.warning):
        yield "proof", text
    if text := _idle_workers(search, checkpoint):
        yield "idle", text
    failures, settings = checkpoint.failures, search.settings
    if final and ledger.usable and failures.is_long(settings) and not checkpoint.keeps_failing(settings):
        yield "failing", f"The last {failures.streak} candidates all failed. The latest: {failures.cause}"
    if final and ledger.solver_unanswered:
        yield (
            "solver",
            f"{ledger.solver_unanswered} of the solver's requests timed out or were refused. Where no retry "
            "made up for it, the program got an empty reply and may have scored too low. See the table "
            "llm_calls, and raise provider.timeout for timeouts.",
        )
    if final and ledger.agent_unpriced and (mean := ledger.cost_per_agent_call) is not None:
        yield (
            "agent_cost",
            f"{ledger.agent_unpriced} of the coding agent's {ledger.agent_calls} calls reported no cost, so "
            f"the total is unknown. The others cost {money(ledger.agent_cost)}. Toward --max-cost, such a "
            f"call counts as their mean, {money(mean)}.",
        )
    if ledger.fallbacks * 2 > ledger.decisions and (final or ledger.decisions >= 10):
        yield (
            "fallbacks",
            f"{ledger.fallbacks} of the allocator's first {ledger.decisions} decisions fell back to "
            f"{'`learned`' if issubclass(search.allocator, Conferring) else 'a full evaluation'}, "
            f"as {search.settings.allocator_model} gave no usable reply. Choose a stronger "
            "allocator.model, or --allocator learned.",
        )


def allocation_losses(ledger: Ledger, prices: Prices, kind: type[Allocator]) -> Iterator[tuple[str, str]]:
    """A topic and a warning for each way in which allocating costs more than it saves.

    An allocator that weighs its own cost, or that of proposals, needs no such advice.
    """
    if ledger.usable < ENOUGH_CANDIDATES or issubclass(kind, Conferring):
        return
    saved = max(0.0, ledger.usable - ledger.work + ledger.confirmation_work)
    if prices.allocating > saved:
        yield (
            "allocator_spend",
            f"Allocating cost more than it saved on the first {ledger.usable} candidates: as much as "
            f"{prices.allocating:,.1f} units of work, to save {saved:,.1f}. Try --allocator learned, which "
            "needs no model.",
        )
    if ledger.partial_evals and saved < NOTICEABLE_SAVING * ledger.usable and not kind.weighs_proposals:
        looks = f"{ledger.partial_evals:,} partial looks saved {saved:.1f} units of work"
        yield "partial_looks", f"On the first {ledger.usable} candidates, {looks}. Try --allocator full."


def _about_metrics(search: Search, checkpoint: Checkpoint) -> Iterator[tuple[str, str]]:
    """What the user would not expect of the run's constraints and objectives."""
    plan, name = search.plan, search.settings.allocator_name
    if checkpoint.best_id is None and (nearest := search.archive(checkpoint).nearest_to_feasible()):
        yield (
            "infeasible",
            "The seed has no score, so the search first looks for a program within the constraints. "
            + why_failed(nearest.feedback, nearest.violation),
        )
    if not checkpoint.front:
        return
    if shares := [
        f"{s:.0%} in `{n}`" for n, s in zip(plan.further, checkpoint.tolerances, strict=False) if s
    ]:
        yield (
            "tolerance",
            f"The seed's results vary by chance, so a lead of under {' or '.join(shares)} is a tie.",
        )
    if name in SCORE_ONLY:
        yield "front", f"The allocator {name} judges by the score alone, so it may deny members of the front."
    elif name != "full" and not can_race(plan, search.driver.front(checkpoint).members[0].unit_objectives):
        yield "front", f"Allocation will save little here: {NO_RACE}."


def _without_steps(settings: EvaluationSettings) -> str | None:
    """For a run whose evaluator is one call with no steps: any setting that expected some."""
    given = {
        "progress": settings.progress,
        "steps": settings.steps != "cases",
        "aggregate": settings.aggregate != "mean",
    }
    name = next((name for name, differs in given.items() if differs), None)
    return name and (
        f"evaluation.{name} has no effect: the seed took no steps, so there is no partial evaluation. "
        "`evoalloc check` shows how to get some."
    )


def _idle_workers(search: Search, checkpoint: Checkpoint) -> str | None:
    """Judged on the time since the last resume, as a resume may change the workers and the lag."""
    now, then = checkpoint.ledger, search.opened.ledger
    elapsed, waited = now.seconds - then.seconds, now.waiting_seconds - then.waiting_seconds
    if elapsed < LONG_ENOUGH or waited < MUCH_WAITING * elapsed or search.settings.preset:
        return None
    return (
        f"About {waited / elapsed:.0%} of the time has gone on waiting, which --lag auto would save, though "
        "staler parents can gain less for each candidate. `evoalloc resume` takes it too."
    )
