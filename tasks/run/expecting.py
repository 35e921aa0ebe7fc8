"""Telling a run's user what to expect: before anything is spent, and again once proposals are measured."""

from collections.abc import Callable, Sequence

from evoalloc_core.analysis.forecast import words
from evoalloc_core.analysis.forecast.forecasting import forecast
from evoalloc_core.analysis.forecast.rates import first_proposal, guessed_proposal, measured_proposal
from evoalloc_core.proposal.mutator import Program
from evoalloc_core.records.tables import Row
from tasks.run.session import Session

ENOUGH_PROPOSALS = 8


def tell_what_to_expect(session: Session, say: Callable[[str], None]) -> None:
    """A resumed run gets only the second forecast, from its new proposals, as its models may have changed."""
    search, settings, earlier = session.search, session.search.settings, session.search.latest.ledger
    if (agent := search.coding_agent) and all(each.text != agent.notice for each in session.opening_notices):
        say(agent.notice)
    if agent and agent.copy.note:
        say(agent.copy.note)
    # A plug-in is not tried out, since a proposal of its own may be slow or paid for.
    if search.latest.generation < 0 and not settings.mutator:
        first = first_proposal(search, Program("g0-0", search.problem.seeds[0], 0.0))
        found = forecast(
            search, guessed_proposal(search, first), earlier, noisy=bool(settings.evaluation.noisy)
        )
        for line in words.first_lines(found, settings):
            say(line)
    due = True

    def once_measured(rows: Sequence[Row]) -> None:
        nonlocal due
        latest = session.state.checkpoints[-1]
        spent = latest.ledger
        if due and spent.seed_work and spent.candidates - earlier.candidates >= ENOUGH_PROPOSALS:
            due = False
            found = forecast(search, measured_proposal(earlier, spent), spent, noisy=latest.noisy)
            paid = spent.tokens or spent.agent_calls or settings.evaluation.price
            if found.run.proposals.high > spent.candidates and paid:
                say(words.measured_line(found, settings))

    session.listeners.append(once_measured)
