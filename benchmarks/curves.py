"""`learned` and Optuna's pruners on the same learning curves: python benchmarks/curves.py

The curves are those of `full` runs on the built-in problem `training`, and of simulations. `learned` has its
default settings. Each pruner is tuned twice for each family, on the very curves that it is measured on: for
the least cost at `learned`'s recall, and for the most recall at its cost.
"""

import argparse
import os
import sys
from collections.abc import Sequence
from functools import partial
from itertools import product
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
sys.path.insert(0, str(Path(__file__).parents[1]))

import optuna
from in_process import evolve_built_in
from optuna.pruners import BasePruner, HyperbandPruner, MedianPruner

from evoalloc_core.analysis.replay.figures import Figures, Replayed, ReplayedEntry, overall
from evoalloc_core.analysis.replay.playback import replay, replay_settings
from evoalloc_core.analysis.replay.trace import Entry, Trace
from evoalloc_core.records.tables import Candidate, Case
from evoalloc_core.settings.layers import Layer
from tests.support.learning_curves import FAMILIES, simulate

Pruner = partial[BasePruner]


def record(seed: int, budget: float) -> Trace:
    """A `full` run. Candidates that failed are left out, as they end by themselves under any pruner."""
    finished = evolve_built_in("training", {"seed": seed, "budget": budget, "allocator": "full"})
    codes = {row.candidate_id: row.code for row in finished.only(Candidate)}
    entries = [
        Entry(
            id=case.candidate_id,
            parent_id=case.parent_id,
            score=case.score,
            failed=False,
            unit_scores=dict(enumerate(case.unit_scores)),
            code=codes[case.candidate_id],
            operator=case.operator,
            description=case.description,
        )
        for case in finished.only(Case)
        if case.score is not None
    ]
    return Trace(f"training {seed}", finished.search.plan, entries)


def learned(traces: Sequence[Trace]) -> list[Replayed]:
    layers = (Layer("the benchmark", {"generation_size": 8, "seed": seed}) for seed in range(len(traces)))
    return [replay(trace, replay_settings([layer])) for trace, layer in zip(traces, layers, strict=True)]


def prune(pruner: Pruner, trace: Trace) -> Replayed:
    """One trial after the other, so that each is compared with all before it. The seed is never pruned."""
    plan, fates = trace.plan, []
    study = optuna.create_study(
        study_name=trace.name,  # which decides Hyperband's brackets
        direction="maximize" if plan.sign > 0 else "minimize",
        sampler=optuna.samplers.RandomSampler(0),
        pruner=pruner(),
    )
    for entry in trace.entries:
        trial, last = study.ask(), plan.size - 1
        for epoch in range(1, last + 1):
            trial.report(entry.unit_scores[epoch - 1], epoch)
            if trial.should_prune() and entry.parent_id and epoch < last:
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                fates.append(ReplayedEntry(entry, tuple(range(epoch)), False, None))
                break
        else:
            study.tell(trial, entry.score)
            case = Case(candidate_id=entry.id, generation=0, slot=0, parent_id=None, score=entry.score)
            fates.append(ReplayedEntry(entry, tuple(range(plan.size)), False, case))
    return Replayed(trace, fates)


def grids(steps: int) -> list[list[Pruner]]:
    """The settings that are tried for each pruner, its defaults among them."""
    waits = sorted({max(1, round(steps * share / 24)) for share in (0, 2, 4, 8, 12, 16, 20)})
    return [
        [
            partial(MedianPruner, n_startup_trials=n, n_warmup_steps=wait)
            for n, wait in product((1, 5), waits)
        ],
        [
            partial(HyperbandPruner, min_resource=wait, max_resource=steps, reduction_factor=factor)
            for wait, factor in product(waits, (2, 3, 4))
        ],
    ]


def tune(grid: Sequence[Pruner], traces: Sequence[Trace], rival: Figures) -> dict[str, Pruner]:
    """Where no setting matches the rival, the one that comes nearest."""
    tried = {pruner: overall([prune(pruner, trace) for trace in traces]) for pruner in grid}
    return {
        "recall": min(grid, key=lambda p: (max(0, rival.found - tried[p].found), tried[p].cost)),
        "cost": min(grid, key=lambda p: (max(0, tried[p].cost - rival.cost), -tried[p].found, tried[p].cost)),
    }


def show(family: str, label: str, replays: Sequence[Replayed]) -> None:
    mean, each = overall(replays), [replayed.figures for replayed in replays]
    cells = (
        f"{mean.cost:.2f} ({max(f.cost for f in each):.2f})",
        f"{mean.recall:.2f} ({min(f.recall for f in each if f.recall is not None):.2f})",
        f"{mean.gain:.3f} ({min(f.gain for f in each):.2f})",
    )
    print(f"| {family}", label, *cells, sep=" | ", end=" |\n", flush=True)


def compare(family: str, traces: Sequence[Trace]) -> None:
    ours = learned(traces)
    show(family, "`learned`", ours)
    for grid in grids(traces[0].plan.size - 1):
        for matched, pruner in tune(grid, traces, overall(ours)).items():
            settings = ", ".join(f"{name}={value}" for name, value in pruner.keywords.items())
            label = f"`{pruner.func.__name__}({settings})`, tuned to the same {matched}"
            show(family, label, [prune(pruner, trace) for trace in traces])


def main() -> None:
    families = {name: partial(simulate, **shape) for name, shape in FAMILIES.items()}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--families", nargs="+", choices=["training", *families], help="default: all")
    parser.add_argument("--budget", type=float, default=60, help="of a run on `training`")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=1)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    if not seeds:
        parser.error("Give at least 1 for --seeds.")
    families = {"training": partial(record, budget=options.budget), **families}
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    print("| curves | stopped by | cost (worst run) | recall (worst run) | gain (worst run) |")
    for name in options.families or families:
        compare(name, [families[name](seed) for seed in seeds])


if __name__ == "__main__":
    main()
