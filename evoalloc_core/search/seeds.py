"""Generation 0: the seeds go through the same tasks, but nothing is proposed or decided."""

from collections.abc import Sequence
from dataclasses import replace

from evoalloc_core.allocation.allocator import Brief
from evoalloc_core.allocation.episode import Episode, start_seed
from evoalloc_core.allocation.outcome import case_of, rows_of
from evoalloc_core.base.errors import SEED_FAILED
from evoalloc_core.base.threads import gather
from evoalloc_core.evaluation.constraints import NAME_A_METRIC
from evoalloc_core.evaluation.planning import plan_of_seed, restated
from evoalloc_core.evaluation.results import CHOOSE_OBJECTIVE
from evoalloc_core.evaluation.trial import Trial
from evoalloc_core.records.tables import Candidate, Case, Row
from evoalloc_core.search.checkpoint import Checkpoint
from evoalloc_core.search.commits import Results
from evoalloc_core.search.generation import Generation
from evoalloc_core.search.noise.confirmation import CONFIRMATIONS, confirm
from evoalloc_core.search.noise.detection import detect, tolerances
from evoalloc_core.search.noise.speedups import TIMED_CONFIRMATIONS, levelled, rematched
from evoalloc_core.search.orders import candidate_id
from evoalloc_core.search.search import Search


class Seeds(Generation):
    _noisy = False
    _tolerances: tuple[float, ...] = ()

    def mutate(self) -> None:
        self.proposed = [
            Candidate(
                candidate_id=candidate_id(0, slot),
                generation=0,
                slot=slot,
                parent_id=None,
                code=code,
                operator="seed",
            )
            for slot, code in enumerate(self.search.problem.seeds)
        ]

    def _opened(self) -> list[Episode]:
        """Every seed is evaluated in full, outside the budget."""
        briefs = (
            Brief(candidate_id=c.candidate_id, slot=c.slot, parent_id=None, operator="seed")
            for c in self.passed
        )
        return [start_seed(self.situation, brief) for brief in briefs]

    def evaluate(self) -> None:
        """The first seed that runs through also shows whether scores are noisy, and what the plan is."""
        search, settings = self.search, self.search.settings
        finished, plan, probes = gather(list(self._finishing().values())), self.situation.plan, list[Trial]()
        noisy = bool(settings.evaluation.noisy) or plan.timing
        if trial := next((each.trial for each in finished if each.trial.ran_through), None):
            if (settings.evaluation.noisy is None or (noisy and plan.further)) and not settings.preset:
                differs, probes = detect(trial, self._opener(trial.candidate_id, plan=plan))
                noisy, self._tolerances = noisy or differs, tolerances(trial, probes)
            plan = search.plan = plan_of_seed(settings.evaluation, [trial, *probes])
        finished = [replace(each, trial=restated(each.trial, plan)) for each in finished]
        cases, rows = list(map(case_of, finished)), [row for each in finished for row in rows_of(each)]
        rows += [row for probe in probes for row in restated(probe, plan).rows()]
        for slot, case in enumerate(cases):
            if plan.timing:
                cases[slot], repeats = self._on_one_scale(case, cases[:slot])
                rows += repeats
            # A seed that would end the run at once must reach the target on fresh repeats.
            elif noisy and settings.target is not None and not search.plan.beats(settings.target, case.score):
                opener = self._opener(case.candidate_id)
                cases[slot], repeats = confirm(search.plan, case, None, CONFIRMATIONS, opener, "seed")
                rows += repeats
        self._last, self._noisy = Results(self.screened, cases, rows), noisy

    def _on_one_scale(self, case: Case, earlier: Sequence[Case]) -> tuple[Case, list[Row]]:
        """The first seed with a score sets the scale of a timed run, and the others are timed beside it."""
        plan, first = self.search.plan, next((each for each in earlier if each.score is not None), None)
        if first is None or case.score is None:
            return levelled(plan, case), []
        opener = self._opener(case.candidate_id, best=first)
        case, trials = rematched(plan, case, first, TIMED_CONFIRMATIONS, opener)
        return case, [row for trial in trials for row in trial.rows()]

    def _checkpoint(self, before: Checkpoint, after: Checkpoint) -> Checkpoint:
        after = super()._checkpoint(before, after)
        stage_work = self.search.plan.stage_work
        return replace(
            after,
            seed_id=after.best_id,
            stage_work=stage_work,
            noisy=self._noisy,
            tolerances=self._tolerances,
        )


def why_no_best(search: Search) -> str:
    """For a search that has ended with no score."""
    if nearest := search.archive(search.latest).nearest_to_feasible():
        return (
            "No program has kept to evaluation.constraints. Resume with a higher limit, or start a new run "
            f"with looser ones. The nearest is {nearest.candidate_id}:\n{nearest.feedback}"
        )
    tried = ", and no proposal mended it" if search.latest.ledger.candidates else ""
    return f"{SEED_FAILED}{tried}. Mend it or the evaluator.\n{_seed_failure(search)}"


def repairs(search: Search) -> int:
    """How many proposals may try to mend the seed. That takes a model, and none can name a metric."""
    misnamed = any(way_out in _seed_failure(search) for way_out in (CHOOSE_OBJECTIVE, NAME_A_METRIC))
    return search.settings.search.seed_repairs if search.settings.proposers and not misnamed else 0


def _seed_failure(search: Search) -> str:
    seed = search.history.get(candidate_id(0, 0))
    return seed.feedback if seed else ""
