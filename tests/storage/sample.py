"""A small invented run, with a row in every table."""

from dataclasses import replace

from evoalloc_core.records import tables as r

RUN = r.Run(
    problem="toy",
    allocator="learned",
    seed=7,
    direction="minimize",
    status="running",
    started_at="2026-01-02T03:04:05+00:00",
    config='{"budget": 3}',
)
FINISHED = replace(
    RUN,
    status="completed",
    stop_reason="budget",
    seed_score=10.0,
    best_id="c2",
    best_score=8.0,
    holdout_seed_score=11.0,
    holdout_best_score=12.1,
    generations=2,
    candidates=4,
    full_evals=2,
    work=2.25,
    tokens=300,
    cost=None,
    seconds=75.0,
)
BEST_CODE = "def f():\r\n    return '[bold]é\x1b[2J'"


def candidate(name, generation=1, slot=0, parent="seed", **rest):
    rest = {"code": f"# {name}\n", "operator": "edit"} | rest
    return r.Candidate(candidate_id=name, generation=generation, slot=slot, parent_id=parent, **rest)


def case(name, generation=1, slot=0, parent="seed", **rest):
    return r.Case(candidate_id=name, generation=generation, slot=slot, parent_id=parent, **rest)


def strategy(name, status, generation=0, text="Race [/red] the best."):
    return r.Strategy(strategy_id=name, generation=generation, selectivity="low", text=text, status=status)


def notice(text, generation=1):
    return r.Notice(generation=generation, kind="warning", text=text)


def evaluation(name, generation, cause, score, work=1.0, fidelity="full"):
    same = {"step": 0, "status": "ok", "seconds": 1.0, "metrics": {"size": 3}, "feedback": ""}
    return r.Evaluation(
        candidate_id=name,
        generation=generation,
        fidelity=fidelity,
        cause=cause,
        score=score,
        work=work,
        **same,
    )


def call(generation, tokens, cost):
    same = {
        "candidate_id": None,
        "role": "propose",
        "model": "m",
        "status": "ok",
        "prompt": "p",
        "reply": "r",
    }
    return r.LlmCall(
        generation=generation, input_tokens=tokens, output_tokens=0, cost=cost, seconds=1, **same
    )


RACED = ("PARTIAL_EVAL", "PARTIAL_EVAL", "STOP")
ROWS = [
    r.GenerationSummary(generation=0, status="completed", best_score=10.0),
    r.GenerationSummary(generation=1, status="completed", best_score=9.0),
    r.GenerationSummary(generation=2, status="completed", best_score=8.0),
    candidate("seed", 0, parent=None),
    candidate("c1"),
    candidate("bad", slot=1, code=None, screen="no_edit"),
    candidate("c2", 2, parent="c1", code=BEST_CODE),
    candidate("c3", 2, 1, parent="c1"),
    case("seed", 0, parent=None, cause="seed", score=10.0),
    case("c1", path=("FULL_EVAL",), cause="strategy", outcome="new_best", score=9.0, parent_score=10.0),
    case("c2", 2, 0, "c1", path=RACED, cause="explore", outcome="new_best", score=8.0, parent_score=9.0),
    case("c3", 2, 1, "c1", path=RACED[1:], units=(3, 1), unit_scores=(0.1, 2.0), metrics={"a": [1, None]}),
    r.Decision(
        candidate_id="c1",
        generation=1,
        step=0,
        strategy_id="s0",
        shadow=False,
        action="FULL_EVAL",
        reason="new",
    ),
    evaluation("seed", 0, "seed", 10.0),
    evaluation("c1", 1, "strategy", 9.0),
    evaluation("c2", 2, "explore", 8.0),
    evaluation("c3", 2, "strategy", 12.0, 0.25, "partial"),
    evaluation("c2", 2, "holdout", 12.1, 0.0),
    r.InstanceResult(
        candidate_id="c1", generation=1, split="search", instance=0, repeat=0, status="ok", score=9, seconds=1
    ),
    r.Counterfactual(candidate_id="c2", generation=2, probability=0.3, explored=True, new_best=True),
    r.Counterfactual(candidate_id="c3", generation=2, probability=0.3, explored=False),
    r.Experience(experience_id="e1", generation=2, status="active", applies_when="a", tendency="b"),
    strategy("s0", "active"),
    r.Validation(
        generation=2,
        incumbent_id="s0",
        challenger_id="s1",
        adopted=False,
        decided_by="tie",
        incumbent_counts=(0, 1, 2),
        challenger_counts=(0, 1, 2),
        candidate_ids=("c1", "c2"),
    ),
    r.Choice(generation=1, candidate_id="c1", question="model", chosen="m", probability=1, reason="alone"),
    call(1, 100, 0.5),
    call(2, 200, None),
    notice("Careful \x1b[31m[blink]now"),
    r.Steering(request_id="1", kind="hint", text="Sort", requested_at=FINISHED.started_at, generation=2),
]


def fill(store, run_id="demo", run=FINISHED):
    with store.create(run_id) as writer:
        writer.commit(ROWS, run, "done")
    return store
