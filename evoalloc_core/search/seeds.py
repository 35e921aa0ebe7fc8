"""Generation 0: the seeds go through the same stages, but nothing is proposed or decided."""

from evoalloc_core.allocation.allocator import Brief
from evoalloc_core.allocation.episode import conclude
from evoalloc_core.evaluation.trial import Trial
from evoalloc_core.records import Candidate
from evoalloc_core.search.assignments import candidate_id
from evoalloc_core.search.generation import Generation
from evoalloc_core.threads import fan_out


class Seeds(Generation):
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
        for seed, trial in zip(self.passed, fan_out(self._try, self.passed, self._halted), strict=True):
            brief = Brief(candidate_id=seed.candidate_id, slot=seed.slot, parent_id=None, operator="seed")
            self.cases.append(conclude(self.situation, brief, trial, "seed"))
            self.rows += trial.rows()

    def _try(self, seed: Candidate) -> Trial:
        trial = Trial(seed.candidate_id, 0, self.search.plan, self._measure(seed.candidate_id))
        trial.full("seed")
        return trial
