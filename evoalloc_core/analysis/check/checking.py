"""All that `evoalloc check` finds out, and in what order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from evoalloc_core.allocation.racing.fronts import NO_RACE, can_race
from evoalloc_core.analysis.check import doubts, payoff
from evoalloc_core.analysis.check.advice import Advice, Adviser, Findings
from evoalloc_core.analysis.check.broken import is_ignored
from evoalloc_core.analysis.check.models import model_troubles
from evoalloc_core.analysis.check.reruns import Reruns
from evoalloc_core.analysis.forecast.forecasting import Forecast, forecast
from evoalloc_core.analysis.forecast.rates import first_proposal, guessed_proposal
from evoalloc_core.base.errors import SEED_FAILED, BadInput
from evoalloc_core.base.journal import MemoryJournal
from evoalloc_core.evaluation.local import LocalRunner
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.evaluation.planning import plan_of_seed
from evoalloc_core.evaluation.trial import Trial
from evoalloc_core.proposal.mutator import Program
from evoalloc_core.search.noise.detection import detect
from evoalloc_core.search.search import Search

BROKEN_UNITS = 8
_ON_DASK = "To be shown where a line would add steps, check without --dask."
_IN_SHINKAS_LOOP = (
    "The loop is in run_shinka_eval, which calls your validate_fn after each run. There, add "
    "`from evoalloc.kit import report; report(SCORE)` with that run's own score."
)


@dataclass(frozen=True)
class CheckResult:
    plan: Plan
    """As the seed has fixed it."""
    seed_score: float
    seed_objectives: dict[str, float]
    """Its value of each objective besides the score."""
    seed_breach: str | None
    """The constraints that it breaks, if any."""
    seconds: float
    """Of one full evaluation."""
    noisy: bool
    ignores_program: bool
    """Whether a broken program scored within noise of the seed."""
    namesake: tuple[str, str] | None
    """If it did: a module with the program's name that is imported from elsewhere, and its file."""
    isolated: bool
    """Whether the candidate ran in a process of its own."""
    advice: Advice | None
    """How to give the evaluator steps."""
    hint: str | None
    """What is known of that, if there is no advice."""
    cannot_pay: str | None
    """Why allocation can save nothing here."""
    doubts: tuple[str, ...]
    """Warnings about steps and stages."""
    models: dict[str, str | None]
    """What is wrong with each model; None if it answers."""
    proposal_tokens: int
    """Of the first prompt, and a reply as long as the seed's blocks."""
    proposal_cost: float | None
    forecast: Forecast


def check_problem(search: Search) -> CheckResult:
    """Raises `BadInput` if the seed fails, other than by breaking a constraint."""
    seed, settings = search.problem.seeds[0], search.settings.evaluation
    runner, first = search.evaluations.workers.runner, _evaluate(search, search.plan, seed)
    if isinstance(runner, LocalRunner) and runner.build_cache.is_filled:  # time it as a candidate is built
        first = _evaluate(search, search.plan, seed)
    breach = first.evidence().why_failed if first.evidence().violation else None
    if breach:  # a run would go on from it, and the other checks need its score
        first = replace(first, plan=replace(first.plan, constraints=()))
    evidence, seconds = first.evidence(), first.steps[0].seconds
    if evidence.score is None:
        raise BadInput(f"{SEED_FAILED} ({evidence.status}).\n{evidence.feedback}")
    # In a timed run, the best program is timed beside each candidate.
    spent = replace(search.meter.spent, seed_work=1, evaluation_seconds=seconds * (1 + settings.timing))
    noisy, probes = detect(first, search.opener(MemoryJournal(), 0, "check", seed, limited=False))
    plan, trials = plan_of_seed(settings, [first, *probes]), [first, *probes]
    sample = first.plan.sample(BROKEN_UNITS)
    scores, score_of = _scores(trials, sample), partial(_sample_score, search, first.plan, sample)
    ignored = is_ignored(seed, scores, score_of, noisy=noisy)
    # On a cluster the evaluator may need what this machine lacks, so it is not run here.
    reruns = Reruns(search, runner, seconds) if isinstance(runner, LocalRunner) else None
    namesake = reruns.ask("namesake", search.problem.files) if reruns and ignored else None
    findings = Findings()
    if not (ignored or settings.timing or plan.further) and _is_opaque(search, first, plan):
        findings = Adviser(reruns, scores, plan, noisy=noisy).find() if reruns else Findings(hint=_ON_DASK)
    contract = search.evaluations.contract
    unsplit = contract.kind == "single" and contract.note  # says why a script's runs are not instances
    if unsplit and not (plan.divisible or plan.further or findings.advice or findings.hint):
        findings = Findings(hint=_IN_SHINKAS_LOOP)
    warnings = list(doubts.about_steps(first.results[0], plan, settings))
    warnings += doubts.about_parts(reruns, contract) if reruns else ()
    program = Program("seed", seed, evidence.score, evidence.metrics, evidence.feedback)
    size = first_proposal(search, program)
    read, written = (size.read, size.written) if size else (0, 0)
    paid = size or search.coding_agent
    confirms = noisy and not search.settings.preset if settings.noisy is None else settings.noisy
    models = model_troubles(search)  # before the forecast, as a reply may tell what the model costs
    expected = forecast(search, guessed_proposal(search, size), spent, plan=plan, noisy=confirms)
    return CheckResult(
        plan=plan,
        seed_score=evidence.score,
        seed_objectives={name: evidence.metrics[name] for name in plan.further},
        seed_breach=breach,
        seconds=seconds,
        noisy=noisy,
        ignores_program=ignored,
        namesake=(namesake[0], namesake[1]) if namesake else None,
        isolated=all(result.isolated for result in first.results.values()),
        advice=findings.advice,
        hint=findings.hint,
        cannot_pay=None if ignored else _why_it_cannot_pay(search, first, plan, findings, expected),
        doubts=tuple(warnings),
        models=models,
        proposal_tokens=read + written,
        proposal_cost=search.proposal_price(read, written, estimated=True) if paid else 0.0,
        forecast=expected,
    )


def _evaluate(search: Search, plan: Plan, code: str, units: Sequence[int] | None = None) -> Trial:
    opener = search.opener(MemoryJournal(), 0, "check", code, limited=False)
    return Trial("check", 0, plan).run(opener, "seed", units)


def _sample_score(search: Search, plan: Plan, sample: Sequence[int], code: str) -> float | None:
    return _evaluate(search, plan, code, sample).evidence().score


def _scores(trials: Sequence[Trial], units: Sequence[int]) -> list[float]:
    """Of those of the trials that have run all these units."""
    found = (trial.evidence(units) for trial in trials)
    return [each.score for each in found if each.score is not None and len(each.units) == len(units)]


def _is_opaque(search: Search, seed: Trial, plan: Plan) -> bool:
    """Whether it is one call, or stages of which the early ones seem to say nothing: each lacks the
    objective, gives a round pass mark, or gives the final score."""
    if not plan.has_stages:
        return not plan.divisible and search.evaluations.contract.kind == "single"
    *early, last = seed.results.values()
    return all(
        each.score not in each.metrics.values() or each.score in (last.score, round(each.score or 0, 1))
        for each in early
    )


def _why_it_cannot_pay(
    search: Search, seed: Trial, plan: Plan, findings: Findings, expected: Forecast
) -> str | None:
    opening, seconds = seed.results[0], seed.steps[0].seconds
    if search.settings.evaluation.timing:
        return None
    if plan.further and not can_race(plan, seed.evidence().further):
        return NO_RACE
    if not (findings.advice or findings.hint):
        if not plan.divisible:
            return "the evaluator is one call, in which no loop over cases or epochs was found"
        first = opening.setup_seconds + (opening.steps[0][1] if plan.steps else opening.seconds)
        if late := payoff.late_start(plan, first, seconds):
            return late
    if search.settings.proposers and expected.larger_cost == "evaluation":  # by its price, however quick
        return None
    return payoff.too_quick(search.settings, seconds)
