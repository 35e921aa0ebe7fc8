"""Generation 0: the seeds go through the same stages, but nothing is proposed or decided."""

from collections.abc import Sequence
from dataclasses import replace

from evoalloc_core.allocation.allocator import Brief
from evoalloc_core.allocation.episode import conclude
from evoalloc_core.base.threads import fan_out
from evoalloc_core.evaluation.results import CHOOSE_OBJECTIVE
from evoalloc_core.evaluation.trial import Trial
from evoalloc_core.records.tables import Candidate, Case
from evoalloc_core.search.assignments import candidate_id
from evoalloc_core.search.checkpoint import Checkpoint
from evoalloc_core.search.generation import Generation
from evoalloc_core.search.noise.confirmation import CONFIRMATIONS, confirm
from evoalloc_core.search.noise.detection import detect
from evoalloc_core.search.search import Search


class Seeds(Generation):
    _noisy = False

    def mutate(self) -> None:
        self.candidates = [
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

    def allocate(self) -> None:
        """Every seed is evaluated in full, outside the budget."""

    def evaluate(self) -> None:
        trials = fan_out(self._try, self.passed, self._halted)
        self._weigh_stages(trials)
        for seed, trial in zip(self.passed, trials, strict=True):
            brief = Brief(candidate_id=seed.candidate_id, slot=seed.slot, parent_id=None, operator="seed")
            self.cases.append(conclude(self.situation, brief, trial, "seed"))
            self.rows += trial.rows()
        self._look_for_noise(trials)
        if self._noisy:
            self.cases = [self._held_to_target(case) for case in self.cases]

    def _look_for_noise(self, trials: Sequence[Trial]) -> None:
        settings = self.search.settings
        whole = next((trial for trial in trials if not trial.evidence().failed), None)
        self._noisy = bool(settings.evaluation.noisy)
        if whole and settings.evaluation.noisy is None and not settings.preset:
            self._noisy, rows = detect(replace(whole, plan=self.search.plan))
            self.rows += rows

    def _held_to_target(self, case: Case) -> Case:
        """A seed that would end the run at once must reach the target on fresh repeats."""
        plan, target = self.search.plan, self.search.settings.target
        if target is None or plan.beats(target, case.score):
            return case
        case, rows = confirm(plan, case, None, CONFIRMATIONS, self._measure(case.candidate_id), "seed")
        self.rows += rows
        return case

    def _weigh_stages(self, trials: Sequence[Trial]) -> None:
        """Unless it is set, a stage's work is its share of the time on the first seed that got through."""
        search = self.search
        whole = next((trial for trial in trials if not trial.evidence().failed), None)
        if whole and search.plan.staged and not search.settings.evaluation.stage_work:
            seconds = [max(result.seconds, 1e-6) for result in whole.results.values()]
            search.plan = replace(search.plan, stage_work=tuple(each / sum(seconds) for each in seconds))

    def _standing(self, before: Checkpoint) -> Checkpoint:
        return replace(super()._standing(before), stage_work=self.search.plan.stage_work, noisy=self._noisy)

    def _try(self, seed: Candidate) -> Trial:
        trial = Trial(seed.candidate_id, 0, self.search.plan, self._measure(seed.candidate_id))
        trial.full("seed")
        return trial


def seed_failure(search: Search) -> str:
    seed = search.history.get(candidate_id(0, 0))
    return seed.feedback if seed else ""


def repairs(search: Search) -> int:
    """How many proposals may try to mend the seed. That takes a model, and none can pick an objective."""
    mendable = search.settings.models and CHOOSE_OBJECTIVE not in seed_failure(search)
    return search.settings.search.seed_repairs if mendable else 0
