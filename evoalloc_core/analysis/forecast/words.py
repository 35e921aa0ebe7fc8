"""A forecast in sentences, for `check` and for a run's first lines."""

from collections.abc import Callable

from evoalloc_core.analysis.forecast.forecasting import Forecast, Outlook, Range
from evoalloc_core.analysis.forecast.rates import AGENT_CALL
from evoalloc_core.base.text import money
from evoalloc_core.records.tables import CODING_AGENT
from evoalloc_core.settings.run import Settings

_MEASURES = {"dollars": "in dollars", "tokens": "in tokens", "seconds": "in time"}


def first_lines(forecast: Forecast, settings: Settings) -> list[str]:
    """Before the seed has run, so they leave out what evaluation takes."""
    run, full = forecast.run, forecast.full
    paid = settings.solver.enabled or settings.evaluation.price
    unknown = " That leaves out what evaluation costs, which is not yet known." if paid else ""
    lines = [f"Expect {_proposals(run, settings)}{_bill(run, settings)}, {_until(run, settings)}.{unknown}"]
    if run.tokens.high and full != run:
        lines.append(f"--allocator full would make {_proposals(full, settings)}{_bill(full, settings)}.")
    return [*lines, notes] if (notes := advice(forecast)) else lines


def measured_line(forecast: Forecast, settings: Settings) -> str:
    return f"At the rates so far, expect in all {outlook(forecast.run, settings)}"


def outlook(run: Outlook, settings: Settings) -> str:
    """Once the seed has run."""
    early = _may_end_early(run, settings)
    work = f"{_span(run.work, _round, early)} {'unit' if run.work.high == 1 else 'units'} of work"
    clock = f", in {_span(run.seconds, _time, early)}" if run.seconds else ""
    return f"{_proposals(run, settings)} and {work}{_bill(run, settings)}{clock}, {_until(run, settings)}."


def advice(forecast: Forecast) -> str:
    """What bounds the bill by default, and how to give a price that is missing. It may be empty."""
    said, other = [], "--max-tokens" if set(forecast.unpriced) - {CODING_AGENT} else "--max-cost"
    if forecast.guarded:
        said.append(
            f"The whole bill is held to 3 times that of full; {other} or --max-candidates sets another limit."
        )
    if CODING_AGENT in forecast.unpriced:
        said.append("What the coding agent costs is unknown until it reports it, or agent.price is set.")
    if names := ", ".join(name for name in forecast.unpriced if name != CODING_AGENT):
        said.append(f"For dollars, give {names} an input_price and an output_price under `models`.")
    return " ".join(said)


def larger_cost(forecast: Forecast, settings: Settings) -> str:
    price = forecast.proposal_work
    if price.high:
        measure = _MEASURES.get(forecast.currency or "", "by allocator.proposal_work")
        why = f"{measure}, a proposal costs {_span(price, _figure)} times as much as a full evaluation"
    else:
        why = "proposals are free, as far as a run can see" if settings.mutator else "proposals are free"
    subject = "Proposals are" if forecast.larger_cost == "proposals" else "Evaluation is"
    return f"{subject} {'probably ' * (price.low < 1 < price.high)}the larger cost: {why}."


def what_follows(forecast: Forecast, *, divisible: bool) -> str:
    """From which cost is the larger."""
    if forecast.larger_cost == "proposals":
        most = max(0.01, 1 / (1 + forecast.proposal_work.low))
        return f"Allocation can save at most {most:.0%} of the whole, so look first to the choice of model."
    return (
        "So allocation can pay here."
        if divisible
        else "Without partial evaluation, allocation saves little of it."
    )


def assumptions(forecast: Forecast, settings: Settings) -> str:
    said = "Candidates take 0.7 to 2 times as long as the seed"
    said += ", and as many solver tokens" * settings.solver.enabled
    if settings.agent.command:
        low, high = AGENT_CALL
        said += f". A call of the coding agent takes {_time(min(low.seconds, settings.agent.timeout))} to "
        said += _time(min(high.seconds, settings.agent.timeout))
        if settings.max_cost and settings.agent.price is None:
            said += f", and costs {_dollars(low.dollars)} to {_dollars(high.dollars)}"
    elif forecast.proposal_tokens.high:
        said += (
            f". A proposal takes {_span(forecast.proposal_tokens, _round)} tokens: the first prompt and a "
        )
        said += "short reply, up to a grown program and long reasoning"
    return f"{said}." + " The mutator's own time is left out." * bool(settings.mutator)


def _proposals(run: Outlook, settings: Settings) -> str:
    noun = "proposal" if run.proposals.high == 1 else "proposals"
    return f"{_span(run.proposals, _round, _may_end_early(run, settings))} {noun}"


def _bill(run: Outlook, settings: Settings) -> str:
    early = _may_end_early(run, settings)
    if run.dollars and run.dollars.high:
        return f" for {_span(run.dollars, _dollars, early)}"
    if settings.agent.command:  # its tokens are only a guess
        return ""
    return f" for {_span(run.tokens, _round, early)} tokens" if run.tokens.high else ""


def _may_end_early(run: Outlook, settings: Settings) -> bool:
    at_once = run.proposals.low <= 1 < run.proposals.high
    return at_once or settings.target is not None or settings.patience is not None


def _until(run: Outlook, settings: Settings) -> str:
    def flag(limit: str) -> str:
        if limit == "max_candidates" and not settings.max_candidates:
            return "the default limit on proposals"
        return f"--{limit.replace('_', '-')}"

    others = [name for name in ("target", "patience") if getattr(settings, name) is not None]
    return f"until {' or '.join(map(flag, (*run.limits, *others)))} is reached"


def _span(values: Range, shown: Callable[[float], str], open_ended: bool = False) -> str:
    low, high = shown(values.low), shown(values.high)
    if values.high and (open_ended or not values.low):
        return f"up to {high}"
    return low if low == high else f"{low} to {high}"


def _figure(value: float) -> str:
    """Two significant digits, which is more than a forecast knows."""
    rounded = float(f"{value:.2g}")
    return f"{rounded:,.0f}" if rounded >= 10 else f"{rounded:f}".rstrip("0").rstrip(".")


def _round(value: float) -> str:
    if value >= 1e6:
        return f"{_figure(value / 1e6)} million"
    return f"{value:.0f}" if 1 <= value < 1000 else _figure(value)


def _dollars(value: float) -> str:
    rounded = float(f"{value:.2g}")
    return money(rounded) if 0.1 <= rounded < 10 else f"${_figure(value)}"


def _time(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, seconds):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{_figure(seconds / 3600)} h"
