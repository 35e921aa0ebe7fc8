"""The flows that a form, a schedule or Retry starts. Each opens its run itself."""

from collections.abc import Callable, Iterator
from datetime import UTC
from pathlib import Path
from typing import Any

from prefect import State, flow
from prefect.client.orchestration import get_client
from prefect.logging import get_run_logger
from prefect.runtime import flow_run
from prefect.states import Completed, Failed

from evoalloc_core.base.errors import BadInput, EvoAllocError
from evoalloc_core.problems.prepare import prepare
from flows import form
from flows.evolve import run_to_end
from flows.form import Form
from flows.pages import in_plain_words
from flows.pausing import is_unattended
from storage.inbox import Inbox
from storage.store import RunBusy, Store
from tasks.run import opening, pausing, resuming, steering
from tasks.run.expecting import tell_what_to_expect
from tasks.run.session import Session
from tasks.run.state import Definition


class _OnHold(BadInput):
    """A schedule has fired for a run that is paused."""


@flow(persist_result=False, validate_parameters=False)
def evolve(
    problem: form.ProblemField = "scheduling",
    model: form.Model = "",
    allocator: form.AllocatorField = "",
    budget: form.Work = None,
    seed: form.Seed = None,
    run_id: form.RunName = "",
    api_base: form.Address = "",
    secret: form.SecretName = "",
    full_evals: form.FullEvals = None,
    max_candidates: form.MaxCandidates = None,
    max_tokens: form.MaxTokens = None,
    max_cost: form.MaxCost = None,
    max_time: form.MaxTime = "",
    target: form.Target = None,
    patience: form.Patience = None,
    dask: form.Dask = "",
    config: form.Config = "",
    settings: form.Assignments = "",
    store: form.StorePath = "",
    lag: form.Lag = "",
) -> State[Any]:
    """Evolve a program, or give a named run a further budget. Retry resumes the run."""
    return _run(_start_or_extend, Form(locals()))


@flow(persist_result=False, validate_parameters=False)
def resume(
    run_id: form.ExistingRun = "",
    budget: form.TotalBudget = None,
    model: form.NewModel = "",
    api_base: form.Address = "",
    secret: form.SecretName = "",
    full_evals: form.FullEvals = None,
    max_candidates: form.MaxCandidates = None,
    max_tokens: form.MaxTokens = None,
    max_cost: form.MaxCost = None,
    max_time: form.MaxTime = "",
    target: form.Target = None,
    patience: form.Patience = None,
    dask: form.Dask = "",
    settings: form.Assignments = "",
    store: form.StorePath = "",
    lag: form.Lag = "",
) -> State[Any]:
    """Continue a stopped or failed run. Limits are totals: raise one to extend a finished run."""
    return _run(_continue, Form(locals()))


@flow(persist_result=False, validate_parameters=False)
def steer(
    run_id: form.SteeredRun = "",
    hint: form.Hint = "",
    replace_hints: form.ReplaceHints = False,
    program: form.ProgramText = "",
    file: form.ProgramFile = "",
    pause: form.PauseField = False,
    store: form.StorePath = "",
) -> State[Any]:
    """Give a run a hint or a program of your own, or pause it."""
    filled, said = Form(locals()), list[str]()
    try:
        for sentence in _steer(filled, program):
            said.append(in_plain_words(sentence))
            get_run_logger().info("%s", said[-1])
    except EvoAllocError as error:
        return _failed(error, *said)
    return Completed(message=" ".join(said))


def _steer(filled: Form, program: str) -> Iterator[str]:
    """The pause comes first, as it must not wait for a program to be screened, nor depend on that."""
    store, run_id, hint, file = filled.store(), *map(filled.text, ("run_id", "hint", "file"))
    pause, replace = filled.is_ticked("pause"), filled.is_ticked("replace_hints")
    if not run_id or not (hint or replace or filled.text("program") or file or pause):
        raise BadInput("Give the run_id of the run to steer, and a hint, a program or pause.")
    if filled.text("program") and file:
        raise BadInput("Give the program's text or its file, not both.")
    if pause:
        yield pausing.pause(store, run_id)
    if hint or replace:
        yield steering.hint(store, run_id, hint, replace=replace)
    if filled.text("program") or file:
        yield steering.add(store, run_id, Path(file) if file else program)


def _run(opener: Callable[[Form], Session], filled: Form) -> State[Any]:
    logger = get_run_logger()
    try:
        with opener(filled) as session:
            session.search.gateway.tell = lambda line: logger.warning("%s", in_plain_words(line))
            for notice in session.opening_notices:
                logger.warning("%s", in_plain_words(notice.text))
            tell_what_to_expect(session, lambda line: logger.info("%s", in_plain_words(line)))
            run_to_end(session)
    except (RunBusy, _OnHold) as reason:
        return Completed(name="Skipped", message=in_plain_words(str(reason)))
    except EvoAllocError as error:
        return _failed(error)
    run = session.run_row()
    return Completed(message=f"Best score {run.best_score:.6g}, after {run.work:.1f} units of work.")


def _failed(error: EvoAllocError, *done: str) -> State[Any]:
    """`done` says what the flow run achieved before the error."""
    message = in_plain_words(str(error))
    get_run_logger().error("%s", message)
    return Failed(message=" ".join([*done, message]), data=error)


def _heed_pause(store: Store, run_id: str) -> None:
    """A schedule must leave a paused run alone. Anyone else waits for it to stop, and then continues it."""
    if not Inbox(store.run_folder(run_id)).has_pause():
        return
    if is_unattended():
        raise _OnHold(f"Run {run_id} is paused. Its schedules are skipped until you resume it.")
    pausing.await_stop(store, run_id)


def _start_or_extend(filled: Form) -> Session:
    store, layers = filled.store(), filled.layers()
    prepared = prepare(filled.text("problem"), config=filled.config(), flags=layers)
    problem, settings = prepared.problem, prepared.settings
    for note in prepared.notes:
        get_run_logger().info("%s", in_plain_words(note))
    # Retry keeps the flow run's id and time, so it finds the same run and is granted nothing twice.
    flow_run_id, when = str(flow_run.id), flow_run.scheduled_start_time.astimezone(UTC)
    run_id = filled.text("run_id") or opening.fresh_run_id(problem.name, when=when, tag=flow_run_id[-6:])
    exists = store.exists(run_id)
    _name_flow_run(run_id)
    if not exists:
        return opening.start(store, run_id, problem, settings, grant=flow_run_id)
    if (theirs := Definition.load(store.run_folder(run_id)).problem.name) != problem.name:
        raise BadInput(f"Run {run_id} evolves {theirs}, not {problem.name}. Give another run_id.")
    _heed_pause(store, run_id)
    further = settings.full_evals if settings.preset else settings.budget
    granted = {"budget", "full_evals"} if settings.preset else {"budget"}
    changes = [layer for layer in layers if granted.isdisjoint(layer.values)]
    return resuming.resume(
        store, run_id, changes, grant=resuming.Grant(flow_run_id, further) if further else None
    )


def _continue(filled: Form) -> Session:
    store, run_id = filled.store(), filled.text("run_id")
    if not run_id:
        raise BadInput("Give the run_id of the run to continue. `evoalloc runs` lists them.")
    store.require(run_id)
    _name_flow_run(run_id)
    _heed_pause(store, run_id)
    return resuming.resume(store, run_id, filled.layers())


def _name_flow_run(run_id: str) -> None:
    with get_client(sync_client=True) as client:
        client.set_flow_run_name(flow_run.id, run_id)
