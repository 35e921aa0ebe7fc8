"""`evoalloc replay`."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evoalloc.commands.flags import Flags, JsonOption, StoreOption, with_flags
from evoalloc.terminal.json_output import print_json
from evoalloc_core.base.errors import BadInput
from storage.store import Store

if TYPE_CHECKING:
    from evoalloc_core.analysis.replay.trace import Trace

TracesArgument = Annotated[
    list[str],
    typer.Argument(
        metavar="TRACE...",
        help="A trace file or a folder of them, a stored run's id, or OpenEvolve's or ShinkaEvolve's output.",
    ),
]
_SEARCH_ONLY = (
    *("seed_from", "learn_from", "workers", "dask", "lag", "budget", "full_evals", "max_candidates"),
    *("max_tokens", "max_cost", "max_time", "target", "patience"),
)


@with_flags(without=_SEARCH_ONLY)
def replay(
    sources: TracesArgument, flags: Flags, store: StoreOption = None, as_json: JsonOption = False
) -> None:
    """Try an allocator on recorded runs, with nothing executed.

    Here the defaults are --allocator learned, --generation-size 1 and --seed 0, and --model names the
    model that allocates.
    """
    from rich.console import Console

    from evoalloc.terminal.replay import print_replays, replays_json
    from evoalloc_core.analysis.replay import playback

    settings = playback.replay_settings([*flags.files(), *flags.layers()])
    # All are read first, so that a bad one is found before a model is paid.
    traces = [trace for source in sources for trace in _read(source, store, settings.evaluation.objective)]
    replays = []
    with Console(stderr=True).status("") as status:
        for n, trace in enumerate(traces, 1):
            status.update(f"Replaying {n} of {len(traces)}")
            replays.append(playback.replay(trace, settings))
    if as_json:
        print_json(replays_json(replays, settings))
    else:
        print_replays(replays, settings, Console(highlight=False))


def _read(source: str, folder: Path | None, objective: str | None) -> Iterable["Trace"]:
    from evoalloc_core.analysis.replay.sources import traces_at

    if os.path.lexists(source):
        return traces_at(Path(source), objective)
    store = Store.locate(folder)
    if source not in store.run_ids():
        raise BadInput(f"{source!r} is no file or folder, and no run in {store.root}. Check the name.")
    from tasks.run.state import stored_trace

    return [stored_trace(store, source)]
