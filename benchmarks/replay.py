"""Allocators on recorded runs: python benchmarks/replay.py FOLDER

The folder holds traces named FAMILY-NN.jsonl.gz. Those whose number is divisible by 3 are held out of tuning.
"""

import argparse
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from evoalloc_core.analysis.compare.arms import Arm
from evoalloc_core.analysis.replay.figures import Replayed, overall
from evoalloc_core.analysis.replay.lines import read_trace
from evoalloc_core.analysis.replay.playback import replay, replay_settings
from evoalloc_core.analysis.replay.trace import Trace
from evoalloc_core.settings.layers import Layer

ARMS = "learned,learned:generation_size=8,halving,cascade"


def families(folder: Path) -> dict[str, dict[str, list[Trace]]]:
    """By family, and then by part."""
    found: dict[str, dict[str, list[Trace]]] = defaultdict(lambda: {"tuning": [], "held out": []})
    for path in sorted(folder.glob("*-*.jsonl*")):
        family, _, number = path.name.partition(".")[0].rpartition("-")
        trace = read_trace(path)
        part = "tuning" if int(number) % 3 else "held out"
        found[family if trace.plan.divisible else "no instances"][part].append(trace)
    return found


def figures(by_seed: Sequence[Sequence[Replayed]]) -> tuple[float, float, float]:
    """Cost, recall and gain, averaged over seeds."""
    each = [overall(replays) for replays in by_seed]
    return fmean(f.cost for f in each), fmean(f.recall or 0 for f in each), fmean(f.gain for f in each)


def earliest(replays: Sequence[Replayed], share: float) -> float:
    """The recall of evaluating the first `share` of each run, and nothing after."""
    found = total = 0
    for replayed in replays:
        early = replace(replayed, fates=replayed.fates[: round(share * len(replayed.fates))])
        found, total = found + early.figures.new_bests, total + replayed.figures.new_bests
    return found / total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--arms", default=ARMS)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--tuning-only", action="store_true")
    options = parser.parse_args()
    for family, parts in families(options.folder).items():
        for arm in map(Arm.parse, options.arms.split(",")):
            seeded = [
                replay_settings([*arm.layers(), Layer("seed", {"seed": n})]) for n in range(options.seeds)
            ]
            results = {
                part: [[replay(trace, settings) for trace in traces] for settings in seeded]
                for part, traces in parts.items()
                if part == "tuning" or not options.tuning_only
            }
            results["all"] = [
                [r for part in same_seed for r in part] for same_seed in zip(*results.values(), strict=True)
            ]
            cells = []
            for part, by_seed in results.items():
                cost, recall, gain = figures(by_seed)
                rival = f" (earliest: {earliest(by_seed[0], cost):.2f})" if family == "no instances" else ""
                cells.append(f"{part} {cost:.3f}, {recall:.3f}{rival}, {gain:.4f}")
            print(family, arm.label, *cells, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
