"""Driving a generation's episodes to their end, side by side."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack
from functools import partial

from evoalloc_core.allocation.conference import Conference
from evoalloc_core.allocation.driver import drive, unchanged
from evoalloc_core.allocation.episode import Episode
from evoalloc_core.allocation.siblings import Siblings
from evoalloc_core.base.journal import Journal
from evoalloc_core.base.threads import spawn
from evoalloc_core.evaluation.cache import Steps
from evoalloc_core.search.arrivals import is_gain
from evoalloc_core.search.latest_best import LatestBest
from evoalloc_core.search.search import Search


def finishing(
    search: Search,
    journal: Journal,
    episodes: Sequence[Episode],
    opener: Callable[..., Callable[[], AbstractContextManager[Steps]]],
    *,
    ordered: bool,
) -> dict[str, Future[Episode]]:
    """Start each on a thread of its own. `opener` takes an id, and the options of `EvaluationCache.open`.

    In order, siblings race each other. That makes them wait, so out of order each races the latest best.
    """
    siblings, update = (
        (Siblings(episodes), unchanged) if ordered else (Siblings(()), LatestBest(search, journal))
    )
    conference, demand = Conference(episodes), search.demand
    at_once = search.evaluations.workers.most_open(search.settings.fixed_lag + 1)
    committed = search.driver.history_of(search.latest)

    def finish(episode: Episode) -> Episode:
        name, situation = episode.brief.candidate_id, episode.situation
        # A case that is committed early stands, even if a resume's settings would now grant it more.
        closed = committed.get(name) is not None
        opening = opener(name, plan=episode.trial.plan, best=situation.best, closed=closed)
        with conference.attend(episode), ExitStack() as evaluation:
            with siblings.enter(episode, at_once):
                steps = evaluation.enter_context(opening())
                demand.arrived(situation.generation, episode.brief.slot)
                episode = drive(episode, steps, siblings, steps.pause, conference, update)
                if episode.request is None:
                    evaluation.close()
                    return episode
                steps.pause()  # it gives up its worker and its place, as it waits for later candidates
            return drive(conference.answer(episode), steps, siblings, steps.pause, update=update)

    def finish_and_report(episode: Episode) -> Episode:
        episode = finish(episode)
        generation, slots = episode.situation.generation, [episode.brief.slot]
        if not (ordered or search.latest.noisy) and is_gain(episode):
            demand.committing(generation, slots)
        demand.finished(generation, slots)
        return episode

    return {
        each.brief.candidate_id: spawn(partial(finish_and_report, each), search.meter.halted)
        for each in episodes
    }
