"""Putting a search together from its settings and, on a resume, its records."""

from collections.abc import Iterable, Sequence
from functools import partial

import psutil

from evoalloc_core.allocation.allocators import allocator_for
from evoalloc_core.allocation.cases import History
from evoalloc_core.base.errors import BadInput
from evoalloc_core.base.prompts import Prompts
from evoalloc_core.budget.meter import Meter
from evoalloc_core.evaluation.cache import EvaluationCache
from evoalloc_core.evaluation.planning import plan_for
from evoalloc_core.evaluation.runner import Runner
from evoalloc_core.evaluation.workers import Workers
from evoalloc_core.models.gateway import Gateway
from evoalloc_core.problems.problem import Contract, Problem
from evoalloc_core.proposal.coding_agent.copy import ProblemCopy
from evoalloc_core.proposal.coding_agent.prompt import AgentPrompt
from evoalloc_core.proposal.coding_agent.proposer import CodingAgent
from evoalloc_core.proposal.conditions import conditions_of
from evoalloc_core.proposal.mutator import Mutator, mutator_named
from evoalloc_core.proposal.mutators.builtin import BuiltInMutator
from evoalloc_core.proposal.mutators.model import ModelMutator
from evoalloc_core.proposal.policy.relay import check_strong_model
from evoalloc_core.records.tables import CODING_AGENT, Candidate, Case, LlmCall
from evoalloc_core.screening.screen import Codes, Screen
from evoalloc_core.screening.similarity import Similarity
from evoalloc_core.search.checkpoint import Checkpoint
from evoalloc_core.search.search import Search
from evoalloc_core.settings.run import Settings

MEMORY_PERCENT = 75


def assemble(
    problem: Problem,
    settings: Settings,
    runner: Runner,
    contract: Contract,
    *,
    checkpoints: Sequence[Checkpoint] = (),
    candidates: Iterable[Candidate] = (),
    cases: Iterable[Case] = (),
    calls: Iterable[LlmCall] = (),
    preflight: bool = True,
) -> Search:
    """Raises `BadInput` for whatever can be known to be wrong before anything is spent.

    Without `preflight` that is left to the caller as far as models go, since checking them imports LiteLLM.
    """
    if settings.solver.enabled and not settings.solver.model:
        raise _no_solver(problem, settings)
    check_strong_model(settings)
    meter = Meter(settings.max_tokens, settings.max_cost, settings.max_time, settings.evaluation.price)
    allocator, prompts, history = allocator_for(settings), Prompts(settings.prompts), History()
    embedders = [settings.screen.embedding_model] if settings.screen.embedding_model else []
    gateway = Gateway(
        settings.models, settings.provider, meter, api_base=settings.api_base, embedders=embedders
    )
    coding_agent = _coding_agent(problem, runner, contract, settings, meter, gateway)
    if preflight:
        gateway.preflight([*models_used(settings), *(embedder.name for embedder in embedders)], calls)
    history.extend(cases)
    screen = Screen(problem.program, candidates, problem.companions, settings.screen)
    embedded = screen.remembered.values() if embedders else ()
    workers = Workers(runner, partial(_spare_memory, settings), eager=settings.lag == "auto")
    return Search(
        problem=problem,
        settings=settings,
        plan=plan_for(contract, settings, checkpoints[-1].stage_work if checkpoints else ()),
        meter=meter,
        evaluations=EvaluationCache(workers, contract, meter, settings.solver, settings.evaluation),
        gateway=gateway,
        prompts=prompts,
        mutator=_mutator(problem, contract, settings, prompts),
        coding_agent=coding_agent,
        allocator=allocator,
        screen=screen,
        similarity=Similarity(problem.files, settings.screen, prompts, embedded),
        history=history,
        codes=Codes(screen.remembered),
        checkpoints=tuple(checkpoints) or (Checkpoint(),),
    )


def models_used(settings: Settings) -> list[str]:
    names = [model.handle for model in settings.models]
    if allocator_for(settings).needs_model and settings.allocator_model:
        names.append(settings.allocator_model)
    if settings.solver.enabled and settings.solver.model:
        names.append(settings.solver.model)
    if settings.screen.judge_model:
        names.append(settings.screen.judge_model)
    return list(dict.fromkeys(names))


def _no_solver(problem: Problem, settings: Settings) -> BadInput:
    has_proposer = settings.proposers or settings.mutator or any(n.endswith(".py") for n in problem.files)
    way_out = (
        "Give --model, or --set solver.model=NAME to keep the present proposer."
        if has_proposer
        else "Give --model NAME, such as openai/gpt-5-mini, and --api-base URL for a local server. "
        "That model proposes too; --set solver.model=NAME has another one answer."
    )
    return BadInput(f"{problem.name} needs a solver model for its programs to ask. {way_out}")


def _spare_memory(settings: Settings) -> bool:
    """A GPU may have no room for a second process. A cluster's memory is not ours to see."""
    if settings.dask.address:
        return not (settings.sandbox.gpu or settings.dask.resources)
    return not settings.sandbox.gpu and psutil.virtual_memory().percent < MEMORY_PERCENT


def _coding_agent(
    problem: Problem, runner: Runner, contract: Contract, settings: Settings, meter: Meter, gateway: Gateway
) -> CodingAgent | None:
    if not settings.agent.command:
        return None
    if settings.mutator:
        raise BadInput("A plug-in mutator makes every proposal. Leave out `mutator` or `agent.command`.")
    if CODING_AGENT in models_used(settings):
        raise BadInput(f"{CODING_AGENT} is the coding agent's name, and no model's. Name another model.")
    copy = ProblemCopy(problem, runner.problem.folder, contract, settings)
    prompt = AgentPrompt(settings, conditions_of(problem, contract, settings), copy)
    return CodingAgent(settings, copy, prompt, meter, lambda line: gateway.tell(line))


def _mutator(problem: Problem, contract: Contract, settings: Settings, prompts: Prompts) -> Mutator:
    if settings.mutator:
        return mutator_named(settings.mutator)
    if settings.proposers:
        return ModelMutator(
            description=settings.description,
            files=problem.files,
            direction=settings.direction,
            conditions=conditions_of(problem, contract, settings),
            prompts=prompts,
            settings=settings.search,
        )
    if not any(name.endswith(".py") for name in problem.files):
        raise BadInput(
            f"The built-in mutator edits only Python, and the seed is {problem.program}. Give --model."
        )
    return BuiltInMutator(problem.files)
