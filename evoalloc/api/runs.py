"""`evolve`, `resume` and `connect`, and the `Result` of a run."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, fields
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

from evoalloc import own_modules
from evoalloc.api.functions import Instances, write_problem
from evoalloc.api.quiet import quiet_prefect, quiet_requests
from evoalloc_core.base.errors import BadInput, EvoAllocError, Paused
from evoalloc_core.problems.prepare import changes_in, prepare
from evoalloc_core.programs import bundle
from evoalloc_core.settings.keywords import keyword_layers
from evoalloc_core.settings.layers import Layer


@dataclass(frozen=True, kw_only=True)
class Result:
    """A finished or paused run. Totals include what it spent before a resume. Counts leave out the seeds."""

    run_id: str
    status: str = "completed"
    """Or `paused`."""
    stop_reason: str | None
    best_program: str | None = field(repr=False)
    """None if no program has a score."""
    best_path: Path | None
    """Its file in the store; a folder if it has several files."""
    best_score: float | None
    seed_score: float | None
    holdout_best_score: float | None
    holdout_seed_score: float | None
    candidates: int
    full_evals: int
    work: float
    tokens: int
    cost: float | None
    """US dollars; None if a model's price is unknown."""
    savings: Mapping[str, Any] = field(default_factory=dict, repr=False, hash=False)
    """Its row of the view `savings`: what it spent on what, and what allocation saved."""


if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

    from storage.store import Store
    from tasks.run.session import Session

Location = str | os.PathLike[str]


class RunFlags(TypedDict, total=False):
    model: str | Sequence[str] | None
    api_base: str | None
    workers: int | None
    dask: str | None
    generation_size: int | None
    lag: int | Literal["auto"] | None
    budget: float | None
    full_evals: int | None
    max_candidates: int | None
    max_tokens: int | None
    max_cost: float | None
    max_time: float | str | None
    target: float | None
    patience: int | None
    description: str | None
    direction: Literal["maximize", "minimize"] | None
    allocator: str | None
    mutator: str | None
    preset: Literal["paper"] | None
    seed: int | None
    seed_from: str | None
    learn_from: str | None


def evolve(
    problem: Location | None = None,
    *,
    initial: str | None = None,
    suffix: str = ".py",
    evaluate: Callable[[str], object] | None = None,
    instances: Instances | None = None,
    evaluate_instance: Callable[[str, Any], object] | None = None,
    holdout: Instances | None = None,
    aggregate: Callable[[list[Any]], object] | None = None,
    run_id: str | None = None,
    store: Location | None = None,
    config: Location | None = None,
    settings: Mapping[str, Any] | None = None,
    verbose: bool = False,
    **flags: Unpack[RunFlags],
) -> Result:
    """Evolve a folder or a built-in `problem`, or the program whose text is `initial`.

    `evaluate` and `evaluate_instance` receive the path of a candidate's file, and run in the sandbox.
    So does `aggregate`, which makes a score of the list of the instances' results.
    """
    located, layers = locate(store), keyword_layers(flags, RunFlags.__annotations__, settings)
    functions = {
        "evaluate": evaluate,
        "instances": instances,
        "evaluate_instance": evaluate_instance,
        "holdout": holdout,
        "aggregate": aggregate,
    }
    layers += [Layer("aggregate=", {"evaluation.aggregate": "aggregate"})] if aggregate else []
    given = {name: value for name, value in functions.items() if value is not None}
    if problem is not None and (given or initial is not None or "\n" in str(problem)):
        raise BadInput("`problem` is a folder or a name, with its own evaluator. A seed's text is `initial`.")

    from tasks.run.opening import fresh_run_id, start

    with TemporaryDirectory(prefix="evoalloc-") as scratch:  # the run keeps a snapshot of its own
        if problem is None:
            problem = Path(scratch, "functions")
            write_problem(problem, initial, suffix, given)
        # A Path is a folder, even if it has the name of a built-in problem.
        name = problem if isinstance(problem, str) else str(Path(problem).expanduser().absolute())
        found = prepare(name, config=Path(config) if config else None, flags=layers)
        run_id = run_id or fresh_run_id(found.problem.name)
        opener = partial(start, located, run_id, found.problem, found.settings, early=True)
        return _run(located, opener, verbose, found.notes)


def resume(
    run_id: str,
    *,
    store: Location | None = None,
    config: Location | None = None,
    settings: Mapping[str, Any] | None = None,
    verbose: bool = False,
    **flags: Unpack[RunFlags],
) -> Result:
    """Continue a stopped or failed run. Limits are totals: raise one to extend a finished run."""
    located, files = locate(store), [changes_in(Path(config))] if config else []
    changes = [*files, *keyword_layers(flags, RunFlags.__annotations__, settings)]
    located.require(run_id)

    from tasks.run import resuming

    return _run(located, partial(resuming.resume, located, run_id, changes), verbose)


def connect(store: Location | None = None) -> "DuckDBPyConnection":
    """An in-memory DuckDB database with the tables and views of every run, as they are now."""
    located = locate(store)

    from storage import query

    return query.connect(located)


def locate(store: Location | None) -> "Store":
    own_modules.require()
    from storage.store import Store

    return Store.locate(Path(store) if store else None)


def _run(store: "Store", opener: Callable[[], "Session"], verbose: bool, notes: Sequence[str] = ()) -> Result:
    from flows.server.launcher import spare_server
    from flows.starting import go_ahead, report

    with spare_server() as spare:
        session = opener()
        try:
            with suppress(Paused), session, quiet_requests, ExitStack() as display:
                if verbose:
                    _show(session, notes, display)
                elif agent := session.search.coding_agent:
                    session.search.gateway.tell(agent.notice)
                go_ahead(session)
                with quiet_prefect():
                    report(session, spare)
        except (EvoAllocError, KeyboardInterrupt) as error:
            error.add_note(f"The run is kept: evoalloc.resume({session.run_id!r}, store={str(store.root)!r})")
            raise
        return _result(store, session)


def _show(session: "Session", notes: Sequence[str], display: ExitStack) -> None:
    from rich.console import Console

    from evoalloc.terminal.parts import say
    from evoalloc.terminal.progress import showing_progress
    from tasks.run.expecting import tell_what_to_expect

    console = Console(stderr=True, highlight=False)
    for note in notes:
        console.print(note, markup=False)
    tell_what_to_expect(session, lambda line: say(console, line))
    display.enter_context(showing_progress(session, console))


def _result(store: "Store", session: "Session") -> Result:
    from evoalloc.terminal.run_facts import summarise

    summary = summarise(store, session.run_id)
    run, code = vars(summary.run), session.search.codes.get(summary.run.best_id or "")
    return Result(
        run_id=session.run_id,
        best_program=code and bundle.for_reading(code),
        best_path=summary.best_path,
        savings=summary.savings.row,
        **{field.name: run[field.name] for field in fields(Result) if field.name in run},
    )
