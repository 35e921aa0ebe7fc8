"""The end of a timed run: the winner is timed beside the seed, on fresh rounds."""

from collections.abc import Iterator

from evoalloc_core.evaluation.ratios import bounds, levels
from evoalloc_core.evaluation.trial import Trial
from evoalloc_core.records.tables import Case
from evoalloc_core.search.checkpoint import RunOffResult
from evoalloc_core.search.noise.confirmation import FIRST_RERUN
from evoalloc_core.search.noise.runoff import RunOff
from evoalloc_core.search.noise.speedups import TIMED_CONFIRMATIONS, Rematch, clears, unpaired

SHARE_OF_GAIN, SHARE_OF_SCORE = 0.5, 0.1
"""The winner is timed until its interval is within these shares of what the search found."""


class TimedRunOff(RunOff):
    """Each best has been confirmed on fresh rounds, so leaders are not ranked again."""

    first_rerun = FIRST_RERUN + TIMED_CONFIRMATIONS

    def _choose(self) -> tuple[str, list[float], list[float]]:
        """The winner, and its score in each unit. They are on the seed's scale, so the seed needs none."""
        seed, self._unproven = self._search.history.get(self._latest.seed_id), list[str]()
        for case in self._proven():
            if case == seed:
                break
            scores = self._estimate(case, seed)
            faded = scores and seed and not self._beats(scores, seed)
            if case.candidate_id not in self._failed and not faded:
                return case.candidate_id, scores, []
        return self._latest.seed_id or self._latest.best_id or "", [], []

    def _proven(self) -> list[Case]:
        """The confirmed programs, best first. Leaders that the limits left unconfirmed are tried now."""
        search, earlier = self._search, self._latest.run_off
        ids = sorted(self._contenders(), key=lambda name: -search.plan.sign * (search.score(name) or 0))
        cases = search.history.select(ids)
        known = (self._latest.best_id, self._latest.seed_id, earlier and earlier.winner_id)
        proven = [case for case in cases if case.confirmations or case.candidate_id in known]
        for leader in (case for case in cases if proven and clears(search.plan, case.score, proven[0])):
            rematch = self._rematch(leader, proven[0])
            if rematch.won:
                return [leader, *proven]
            self._unproven += [] if rematch.lost else [leader.candidate_id]
        return proven

    def _rematch(self, leader: Case, best: Case) -> Rematch:
        most = max(self._room - 1, min(self._room, 1))
        rematch = Rematch(self._search.plan, best, leader.unit_scores)
        return rematch.played(lambda _: self._evaluate(leader, best), most)

    def _estimate(self, case: Case, seed: Case | None) -> list[float]:
        plan, scores = self._search.plan, list[float]()
        found, before = case.score or 0, (seed.score if seed else None) or 0
        width = min(SHARE_OF_GAIN * abs(found - before), SHARE_OF_SCORE * found)
        while self._room and not self._cut:
            if len(fresh := self._evaluate(case, seed).evidence().scores) < plan.size:
                break
            scores += fresh
            low, high = bounds(plan, scores, 0.05)
            if low is not None and high is not None and high - low <= width:
                break
        return scores

    def _evaluate(self, case: Case, rival: Case | None) -> Trial:
        search, name, generation = self._search, case.candidate_id, self._latest.generation
        opener = search.opener(self._journal, generation, name, search.codes[name], best=rival)
        trial = Trial(name, generation, search.plan, rerun=self._rerun).run(opener, "confirm")
        self._trials.append(trial)
        self._rerun, self._room, self._cut = self._rerun + 1, self._room - 1, self._cut or trial.cut
        self._failed += [name] if trial.evidence().failed else []
        return trial

    def _beats(self, scores: list[float], seed: Case) -> bool:
        plan = self._search.plan
        return plan.beats(plan.score(levels(plan, scores)), seed.score)

    def _warnings(self, result: RunOffResult) -> Iterator[str]:
        yield from self._failures()
        yield from (notice.text for notice in unpaired(self._trials))
        if result.winner_id != self._latest.seed_id:
            yield from () if result.winner_scores else self._doubts(result)
        elif self._latest.best_id not in (result.winner_id, *result.failed):
            yield f"{self._latest.best_id} was no faster than the seed when it was timed again."
        if self._unproven:
            yield f"The limits left no room to confirm that {self._unproven[0]} is faster. Resume with more."
