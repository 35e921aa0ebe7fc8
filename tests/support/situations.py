"""What an allocator is shown, built by hand: no store, process or server."""

import json
from dataclasses import replace

from evoalloc_core.allocation.allocator import Brief, Draft, SelfEvolving, Situation, Verdict
from evoalloc_core.allocation.cases import History
from evoalloc_core.allocation.episode import Episode
from evoalloc_core.allocation.experience import Operation
from evoalloc_core.allocation.memory import Memory
from evoalloc_core.allocation.validation import Contest
from evoalloc_core.base.prompts import Prompts
from evoalloc_core.budget.ledger import Budget, Ledger
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.evaluation.runner import UnitResult
from evoalloc_core.models.request import Reply
from evoalloc_core.records.tables import Case, Strategy
from evoalloc_core.settings.allocator import AllocatorSettings

FULL, DISCARD = ("FULL_EVAL",), ("DISCARD",)
CONTINUE, STOP = ("PARTIAL_EVAL", "CONTINUE_TO_FULL"), ("PARTIAL_EVAL", "STOP")
PLAN = Plan(12)
_PROMPTS = Prompts()


def case(number, outcome="no_gain", **fields):
    known = {"cause": "strategy", "score": None if outcome == "invalid" else 0.5} if outcome else {}
    place = {"candidate_id": f"c{number}", "generation": number, "slot": 0, "parent_id": "c0"}
    return Case(**place | known | {"outcome": outcome} | fields)


def brief(slot=0, **fields):
    return Brief(**{"candidate_id": "new", "slot": slot, "parent_id": "c0"} | fields)


def strategy(strategy_id="s1", path=FULL, **fields):
    """`Obedient` takes the path."""
    usual = {"generation": 0, "selectivity": "low", "text": f"Stance {strategy_id}.", "status": "active"}
    return Strategy(strategy_id=strategy_id, parameters={"path": path}, **usual | fields)


def warm(path=FULL, shadow=None, **fields):
    """A memory just after warm-up, with a challenger if `shadow` gives its path."""
    contest = Contest("s1", strategy("s2", shadow, status="challenger")) if shadow else None
    usual = Memory(
        strategy("s1", path), contest, outcomes=2, new_bests=1, strategies_drafted=1 + bool(shadow)
    )
    return replace(usual, **fields)


def situation(memory=None, *, cases=(), plan=PLAN, ask=None, **settings):
    """The best program, `c0`, scores 1 on every unit."""
    units = tuple(range(plan.size))
    best = case(0, None, parent_id=None, cause="seed", score=1.0, units=units, unit_scores=(1.0,) * plan.size)
    history = History()
    whole = [replace(c, units=units, unit_scores=(c.score,) * plan.size) if c.score else c for c in cases]
    history.extend([best, *whole])
    return Situation(
        seed=1,
        generation=len(cases) + 1,
        description="Fit a line.",
        plan=plan,
        settings=AllocatorSettings(**settings),
        budget=Budget(Ledger(work=7.5), work=20),
        memory=memory or warm(),
        history=history,
        best=best,
        model="model",
        ask=ask,
        prompts=_PROMPTS,
    )


class Answers:
    """An `Ask` that gives these replies in turn, and then the last for ever. An exception is raised."""

    def __init__(self, *replies):
        self.replies, self.requests = replies, []

    def __call__(self, request):
        reply = self.replies[min(len(self.requests), len(self.replies) - 1)]
        self.requests.append(request)
        if isinstance(reply, Exception):
            raise reply
        return Reply(request.model, reply if isinstance(reply, str) else json.dumps(reply))


class Obedient(SelfEvolving):
    """Takes the path that its strategy holds, and always has a lesson and a challenger to offer."""

    operations = ({"operation": "ADD", "applies_when": "always", "tendency": "no gain"},)

    def decide(self, brief, evidence, strategy):
        action = strategy.parameters["path"][not evidence.empty]
        return Verdict(action, "As told.", (0, 1, 2) if action == "PARTIAL_EVAL" else ())

    def first_strategy(self):
        return Draft("low", "The first.")

    def revise_experiences(self, memory, cases):
        return [Operation.salvage(operation) for operation in self.operations]

    def reflect(self, memory, cases):
        return Draft("high", "A challenger.")


def play(allocator, scores=2.0, candidate=None):
    """An episode's case, rows and units run. `scores` is one for all units or one each; None fails."""
    ran = []

    def measure(units):
        results = []
        for unit in units:
            ran.append(unit)
            score = scores[unit] if isinstance(scores, list) else scores
            if score is None:
                return [*results, UnitResult("error", feedback="It crashed.")]
            results.append(UnitResult("ok", score))
        return results

    return *Episode(allocator, candidate or brief()).play(measure), ran


def only(kind, rows):
    return [row for row in rows if isinstance(row, kind)]
