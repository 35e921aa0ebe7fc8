"""The end of a noisy run: the leaders compete on fresh repeats, and further ones score the winner."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from statistics import mean

from evoalloc_core.base.journal import Journal
from evoalloc_core.base.threads import fan_out
from evoalloc_core.evaluation.trial import Trial
from evoalloc_core.records.tables import Case, Notice, Row
from evoalloc_core.search.checkpoint import Checkpoint, RunOffResult
from evoalloc_core.search.noise.confirmation import CONFIRMATIONS, FIRST_RERUN
from evoalloc_core.search.noise.detection import evaluation_limit, run_off_size
from evoalloc_core.search.search import Search

PLAN = "run-off"
"""The journal key under which a run-off's size is fixed, so that it holds when limits are raised."""


def is_due(search: Search) -> bool:
    latest, done = search.latest, search.latest.current_run_off
    limit = search.meter.reached(spends_tokens=search.settings.solver.enabled)
    return latest.noisy and bool(latest.best_id) and (not done or (done.cut and not limit))


def planned(journal: Journal) -> int:
    """The full evaluations that a run-off has reserved, if one has begun."""
    return int((journal.get(PLAN) or {"room": 0})["room"])


class RunOff:
    """Drops the worst leader after each fresh repeat. Running it again finds its results in the journal."""

    first_rerun = FIRST_RERUN + CONFIRMATIONS

    def __init__(self, search: Search, journal: Journal) -> None:
        self._search, self._journal, self._latest = search, journal, search.latest
        earlier = self._latest.run_off
        self._rerun = earlier.next_rerun if earlier else self.first_rerun
        self._failed = list(earlier.failed) if earlier else []
        self._trials: list[Trial] = []
        self._cut = False
        if journal.get(PLAN) is None:
            room = search.driver.budget(self._latest).evaluations_left(run_off_size(search, self._latest))
            journal.put(PLAN, {"room": room, "limit": evaluation_limit(search)})
        self._room, self._limit = planned(journal), (journal.get(PLAN) or {})["limit"]

    def run(self) -> tuple[Checkpoint, list[Row]]:
        """The latest checkpoint with the outcome, and the rows of all that was run."""
        latest = self._latest
        winner_id, own, seeds = self._choose()
        result = RunOffResult(
            latest.generation,
            winner_id,
            tuple(own),
            tuple(seeds),
            tuple(self._failed),
            self._rerun,
            self._limit,
            self._cut,
        )
        rows: list[Row] = [row for trial in self._trials for row in trial.rows()]
        rows += [Notice(generation=latest.generation, kind="warning", text=t) for t in self._warnings(result)]
        best_id = winner_id if latest.best_id in self._failed else latest.best_id
        front, ledger = self._front(best_id, winner_id), latest.ledger.after(rows)
        return replace(latest, run_off=result, best_id=best_id, front=front, ledger=ledger), rows

    def _front(self, best_id: str | None, winner_id: str) -> tuple[str, ...]:
        """A member that has failed gives way to those that it kept out, and a winner counts as confirmed."""
        search, latest = self._search, self._latest
        if not latest.front or (winner_id in latest.front and not self._failed):
            return latest.front
        top = winner_id if search.plan.beats(search.score(winner_id), search.score(best_id)) else best_id
        survivors = (case for case in search.history.all() if case.candidate_id not in self._failed)
        return search.driver.with_front(replace(latest, best_id=top, front=()), survivors).front

    def _choose(self) -> tuple[str, list[float], list[float]]:
        """The winner, its fresh scores, and the seed's."""
        latest = self._latest
        # Half of the room scores the winner and the seed. Rounds of 4, 3 and 2 leaders take 9 of the rest.
        repeats = min(self._room // 2, max(2, self._room // 4))
        contenders, size = self._contenders(), 1
        while (size + 1) * (size + 2) // 2 - 1 <= self._room - 2 * repeats:
            size += 1
        eligible = [each for each in contenders if self._may_lead(each)]
        leaders = eligible[:size]
        if size > 1 and latest.seed_id in eligible[size:]:
            leaders[-1] = latest.seed_id
        for contender in dict.fromkeys([*self._rank(leaders), *contenders]):
            if contender not in self._failed:
                own, seeds = self._score(contender, repeats)
                if contender not in self._failed:
                    return contender, own, seeds
        return latest.seed_id or latest.best_id or "", [], []

    def _may_lead(self, name: str) -> bool:
        """With several objectives: only a member of the front, or a lead that was left unconfirmed."""
        search, front = self._search, self._latest.front
        return not front or name in front or search.plan.beats(search.score(name), search.score(front[0]))

    def _contenders(self) -> list[str]:
        """The best, an earlier winner, then every program by its score."""
        search, latest = self._search, self._latest
        cases = chain(
            [search.history.get(latest.seed_id)], (c for c in search.history.all() if c.cause != "seed")
        )
        merits = {c.candidate_id: search.plan.sign * c.score for c in cases if c and c.score is not None}
        earlier = latest.run_off.winner_id if latest.run_off else None
        ids = dict.fromkeys([latest.best_id, earlier, *sorted(merits, key=lambda each: -merits[each])])
        return [each for each in ids if each and each not in self._failed]

    def _rank(self, leaders: Sequence[str]) -> list[str]:
        """Best first."""
        search, remaining, dropped = self._search, list(leaders), list[str]()
        cases = filter(None, map(search.history.get, leaders))
        scores = {case.candidate_id: self._head_start(case) for case in cases}
        while len(remaining) > 1:
            fresh = self._round(remaining)
            if self._cut:
                break
            for leader, score in fresh.items():
                scores[leader].append(score)
            ranked = sorted(fresh, key=lambda leader: -search.plan.sign * mean(scores[leader]))
            if len(ranked) == len(remaining):
                dropped.insert(0, ranked.pop())
            remaining = ranked
        return [*remaining, *dropped]

    def _head_start(self, case: Case) -> list[float]:
        """Its score in the search, once for each evaluation behind it. An unconfirmed lead does not count."""
        best = self._search.score(self._latest.best_id)
        score = best if self._search.plan.beats(case.score, best) else case.score
        return [score or 0.0] * max(1, case.confirmations)

    def _score(self, winner_id: str, repeats: int) -> tuple[list[float], list[float]]:
        """The winner's scores and the seed's. A seed that has failed is not run again."""
        seed_id, own, seeds = self._latest.seed_id, list[float](), list[float]()
        for _ in range(repeats):
            pair = [each for each in dict.fromkeys((winner_id, seed_id)) if each and each not in self._failed]
            if self._cut or self._room < len(pair) or winner_id not in (fresh := self._round(pair)):
                break
            own.append(fresh[winner_id])
            seeds += [fresh[seed_id]] if seed_id in fresh else []
        return own, seeds

    def _round(self, ids: Sequence[str]) -> dict[str, float]:
        """One full evaluation of each, on the same fresh repeat. Those that got through have a score."""
        search = self._search

        def evaluate(each: str) -> Trial:
            opener = search.opener(self._journal, self._latest.generation, each, search.codes[each])
            return Trial(each, self._latest.generation, search.plan, rerun=self._rerun).run(opener, "confirm")

        trials = fan_out(evaluate, ids, search.meter.halted)
        self._trials += trials
        self._rerun, self._room = self._rerun + 1, self._room - len(ids)
        scores = {}
        for trial in trials:
            evidence = trial.evidence()
            if evidence.failed:
                self._failed.append(trial.candidate_id)
            elif evidence.score is not None and len(evidence.units) == search.plan.size:
                scores[trial.candidate_id] = evidence.score
            else:
                self._cut = True
        return scores

    def _warnings(self, result: RunOffResult) -> Iterator[str]:
        yield from self._failures()
        yield from self._doubts(result)

    def _failures(self) -> Iterator[str]:
        for trial in self._trials:
            if (evidence := trial.evidence()).failed:
                yield f"{trial.candidate_id} failed on a repeat in the run-off: {evidence.why_failed}"

    def _doubts(self, result: RunOffResult) -> Iterator[str]:
        if result.winner_id in result.failed:
            yield "Every program has failed on a repeat, so there is no winner to trust."
        elif not result.winner_scores:
            yield (
                "Scores are noisy, and the limits left no room for an honest estimate: the best score is the "
                "one that chose it, so it may be luck. Resume with a higher limit."
            )
        elif len(result.winner_scores) == 1:
            yield "Scores are noisy, and the limits left room for one fresh repeat, too few for an interval."
