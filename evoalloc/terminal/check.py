"""What `evoalloc check` found, in words."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from rich.console import Console

from evoalloc.terminal.advice import instructions
from evoalloc.terminal.parts import facts_table
from evoalloc_core.analysis.check import CheckResult
from evoalloc_core.analysis.forecast import words
from evoalloc_core.base.text import count, number, plain
from evoalloc_core.programs.languages import is_text
from evoalloc_core.search.search import Search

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
            "budget": words.outlook(self.result.forecast.run, self.search.settings),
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
            *self._seed(),
            ("Time", f"{result.seconds:.3g} s for a full evaluation", ""),
            ("Noise", self._noise(), ""),
            ("Broken", f"a broken program {broken}", ""),
        ]
        for name, trouble in result.models.items():
            facts.append(("Model", trouble or f"{name} answers", "red" if trouble else ""))
        if agent := self.search.coding_agent:
            found = f"{settings.agent.command[0]} is found, and was not run. {agent.copy.note}"
            facts.append(("Agent", found.strip(), ""))
        if not settings.proposers:
            mutator = settings.mutator or "built-in"
            facts.append(("Model", f"none: proposals come from the {mutator} mutator", ""))
        facts += [*self._forecast(), *(("Note", note, "") for note in self.notes)]
        facts += [("Warning", warning, "yellow") for warning in self._warnings()]
        Console(highlight=False).print(facts_table([*facts, *self._outlook()]))
        if result.advice:  # not through rich, which would wrap the lines and expand their tabs
            print(plain("\n".join(instructions(result.advice, self.search.problem.folder))))

    def _seed(self) -> Iterator[tuple[str, str, str]]:
        result, settings = self.result, self.search.settings
        objectives, constraints = settings.evaluation.objectives, settings.evaluation.constraints
        named = f" in `{settings.evaluation.objective}`" if result.seed_objectives else ""
        yield "Seed", f"scores {number(result.seed_score)}{named}, to {settings.direction}", ""
        for name, value in result.seed_objectives.items():
            yield "", f"and {number(value)} in `{name}`, to {objectives[name]}", ""
        if constraints and not result.seed_breach:
            yield "", f"keeps to `{'`, `'.join(constraints)}`", ""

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

    def _forecast(self) -> Iterator[tuple[str, str, str]]:
        result, found, settings = self.result, self.result.forecast, self.search.settings
        yield "Forecast", f"{words.outlook(found.run, settings)} {words.advice(found)}".strip(), ""
        if settings.allocator_name != "full":
            yield "With full", words.outlook(found.full, settings), ""
        follows = "" if result.cannot_pay else words.what_follows(found, divisible=result.plan.divisible)
        yield "Costs", f"{words.larger_cost(found, settings)} {follows}".strip(), ""
        yield "Assuming", words.assumptions(found, settings), ""

    def _warnings(self) -> Iterator[str]:
        result, settings = self.result, self.search.settings
        is_prompt = settings.solver.enabled and all(map(is_text, self.search.problem.files))
        if result.seed_breach:
            yield (
                f"The seed's score does not count. {result.seed_breach} A run first looks for a program "
                "within the constraints, and fails if it finds none."
            )
        if result.namesake:
            yield (
                "The evaluator ignores the program: `import {}` finds {}, and not the candidate. In the "
                "evaluator, put the folder that holds the candidate's module first on sys.path, going by the "
                "path that it is given."
            ).format(*result.namesake)
        elif result.ignores_program and is_prompt:
            yield (
                "A nonsense prompt scores the same as the seed on a sample of the instances. If that score "
                "is 0, see whether the judge can accept the solver's replies; otherwise, whether the "
                "evaluator uses the prompt."
            )
        elif result.ignores_program:
            yield "The evaluator ignores the program: it must run the file at the path that it is given."
        elif not result.isolated and not is_prompt:
            yield (
                "The evaluator does not use evoalloc.kit.call, so a candidate is not isolated from it, "
                "and could read the answers or forge its score. See docs/containment.md."
            )
        yield from result.doubts
        if result.seconds / self.search.plan.size > settings.evaluation.timeout / 2:
            yield "The seed takes over half of evaluation.timeout. Raise it, or slower candidates will fail."
        if result.forecast.full.work.high < SMALL_BUDGET:
            yield f"A budget under {SMALL_BUDGET} is spent before the allocator has learned much."
        if not settings.description and settings.proposers:
            yield "There is no description, so the models must guess what a good program does."
