"""What `evoalloc check` found, in words."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from rich.console import Console

from evoalloc.terminal.advice import instructions
from evoalloc.terminal.parts import facts_table
from evoalloc_core.analysis.check import CheckResult
from evoalloc_core.base.text import count, duration, number, plain
from evoalloc_core.search.search import Search

GUESSED_PER_UNIT = 3
"""A rough guess at how many candidates partial evaluation gets out of a unit of work."""
FREE_PER_UNIT = 8
"""The same for `learned` where proposals are free, so that it passes over small gains."""
SMALL_BUDGET = 20


@dataclass(frozen=True)
class CheckReport:
    search: Search
    result: CheckResult
    notes: Sequence[str]

    def to_json(self) -> dict[str, Any]:
        contract, plan = self.search.evaluations.contract, self.result.plan
        settings = self.search.settings.evaluation
        found = {name: value for name, value in asdict(self.result).items() if name not in ("plan", "doubts")}
        return {
            "problem": self.search.problem.name,
            "style": self.search.problem.style,
            "contract": contract.kind,
            "instances": len(contract.instances),
            "holdout": len(contract.holdout),
            "steps": plan.size - 1 if plan.steps else 0,
            "step_kind": plan.steps,
            "partial_evaluation": plan.divisible,
            "gate": settings.gate,
            "aggregate": settings.aggregate,
            "timing": settings.timing,
            **found,
            "budget": self._budget(),
            "notes": self.notes,
            "warnings": list(self._warnings()),
        }

    def show(self) -> None:
        result, settings = self.result, self.search.settings
        same = "scores within noise of the seed" if result.noisy else "scores the same"
        broken = same if result.ignores_program else "is told apart"
        facts = [
            ("Problem", f"{self.search.problem.name} ({self.search.problem.style} style)", ""),
            ("Contract", self._contract(), ""),
            ("Seed", f"scores {number(result.seed_score)}, to {settings.direction}", ""),
            ("Time", f"{result.seconds:.3g} s for a full evaluation", ""),
            ("Noise", self._noise(), ""),
            ("Broken", f"a broken program {broken}", ""),
        ]
        for name, trouble in result.models.items():
            facts.append(("Model", trouble or f"{name} answers", "red" if trouble else ""))
        if not settings.models:
            mutator = settings.mutator or "built-in"
            facts.append(("Model", f"none: proposals come from the {mutator} mutator", ""))
        facts += [("Budget", self._budget(), ""), *(("Note", note, "") for note in self.notes)]
        facts += [("Warning", warning, "yellow") for warning in self._warnings()]
        Console(highlight=False).print(facts_table([*facts, *self._outlook()]))
        if result.advice:  # not through rich, which would wrap the lines and expand their tabs
            print(plain("\n".join(instructions(result.advice, self.search.problem.folder))))

    def _outlook(self) -> Iterator[tuple[str, str, str]]:
        result = self.result
        if result.cannot_pay:
            way_out = "" if self.search.settings.allocator_name == "full" else " Use --allocator full."
            yield "Saving", f"Allocation cannot pay here: {result.cannot_pay}.{way_out}", "yellow"
        if result.advice:
            tried = f"With the change below, the seed took {count(result.advice.steps, 'step')}"
            yield (
                "Steps",
                f"{result.advice.why}. {tried}{'' if result.noisy else ' and scored the same'}.",
                "",
            )
        elif result.hint:
            yield "Steps", result.hint, ""

    def _contract(self) -> str:
        contract, plan = self.search.evaluations.contract, self.result.plan
        settings = self.search.settings.evaluation
        if plan.steps:
            form = f"{count(plan.size - 1, 'step')} ({plan.steps})"
        elif contract.kind == "single":
            form = "one score"
        else:
            form = count(len(contract.instances), contract.kind.removesuffix("s"))
        form += f", {plan.repeats} repeats" if plan.repeats > 1 else ""
        form += f", and {len(contract.holdout)} held out" if contract.holdout else ""
        parts = {
            form: True,
            f"aggregated by {plan.aggregate}{'()' * plan.by_function}": plan.aggregate != "mean",
            f"behind the gate `{' '.join(settings.gate)}`": settings.gate,
            "timed against the best program": settings.timing,
            "partial evaluation is on": plan.divisible,
            "no partial evaluation": not plan.divisible and not settings.timing,
        }
        return "; ".join(part for part, holds in parts.items() if holds)

    def _noise(self) -> str:
        settings, noisy = self.search.settings, self.result.noisy
        if settings.evaluation.timing:
            return "a run times each candidate in turns with the best, and confirms a gain of over 2% afresh"
        seen = "a repeat gave another score" if noisy else "a repeat gave the same score"
        if settings.evaluation.noisy or (noisy and settings.evaluation.noisy is None and not settings.preset):
            return f"{seen}; a run confirms each new best on fresh evaluations, and ends in a run-off"
        advice = ". Set evaluation.noisy to true, or the best may be luck" if noisy else ""
        return f"{seen}; a run takes each score as it comes{advice}"

    def _candidate_limit(self) -> int:
        return self.search.driver.budget(self.search.latest).candidates or 0

    def _units(self) -> float:
        limits = self.search.settings
        episodes = math.ceil(self._candidate_limit() / self.search.allocator.brood)
        return min(limit for limit in (limits.budget, limits.full_evals, episodes) if limit)

    def _candidates_per_unit(self) -> int:
        search, name = self.search, self.search.settings.allocator_name
        if name == "full" or not self.result.plan.divisible:
            return 1
        free = search.driver.free_proposals and search.settings.allocator.risk is None
        races = name == "learned" and not self.result.plan.has_stages
        return FREE_PER_UNIT if free and races else GUESSED_PER_UNIT

    def _budget(self) -> str:
        result, units = self.result, self._units()
        per_unit = max(self.search.allocator.brood, self._candidates_per_unit())
        candidates = min(self._candidate_limit(), round(units * per_unit))
        seconds = result.seconds * (2 if self.search.plan.timing else 1)  # the best is timed too
        text = (
            f"{units:g} full evaluations' worth buys roughly {count(candidates, 'candidate')}, in "
            f"{duration(max(1, units * seconds))} of evaluator time to share among the workers"
        )
        if result.proposal_tokens:
            each = result.proposal_cost
            price = "an unknown price" if each is None else f"${candidates * each:,.2f}"
            text += f". Proposing them takes about {candidates * result.proposal_tokens:,} tokens, at {price}"
            text += ", and allocating at least as many again" if self.search.allocator.needs_model else ""
        return text

    def _warnings(self) -> Iterator[str]:
        result, settings = self.result, self.search.settings
        if result.namesake:
            yield (
                "The evaluator ignores the program: `import {}` finds {}, and not the candidate. In the "
                "evaluator, put the folder that holds the candidate's module first on sys.path, going by the "
                "path that it is given."
            ).format(*result.namesake)
        elif result.ignores_program:
            yield "The evaluator ignores the program: it must run the file at the path that it is given."
        elif not result.isolated:
            yield (
                "The evaluator does not use evoalloc.kit.call, so a candidate is not isolated from it, "
                "and could read the answers or forge its score. See docs/containment.md."
            )
        yield from result.doubts
        if result.seconds / self.search.plan.size > settings.evaluation.timeout / 2:
            yield "The seed takes over half of evaluation.timeout. Raise it, or slower candidates will fail."
        if self._units() < SMALL_BUDGET:
            yield f"A budget under {SMALL_BUDGET} is spent before the allocator has learned much."
        if not settings.description and settings.models:
            yield "There is no description, so the models must guess what a good program does."
