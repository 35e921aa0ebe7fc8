"""Proposals from a coding agent. Each call is limited, journalled and charged as a model's request is."""

import math
import os
import re
import shlex
import shutil
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from evoalloc_core.base.errors import BadInput, EvoAllocError
from evoalloc_core.base.journal import Journal, digest
from evoalloc_core.base.text import duration, first_few, one_line
from evoalloc_core.base.threads import Slots
from evoalloc_core.budget.meter import Meter
from evoalloc_core.evaluation.forkserver import scratch_trouble
from evoalloc_core.models.calls import Tries
from evoalloc_core.models.credentials import redact
from evoalloc_core.programs.edits import UnusableReply
from evoalloc_core.proposal.coding_agent.copy import ProblemCopy
from evoalloc_core.proposal.coding_agent.process import PROMPT_FILE, Ending, filled_in, supervised
from evoalloc_core.proposal.coding_agent.prompt import AgentPrompt
from evoalloc_core.proposal.coding_agent.reports import read_report
from evoalloc_core.proposal.mutator import Assignment, Proposal
from evoalloc_core.records.tables import CODING_AGENT, LlmCall
from evoalloc_core.settings.run import Settings

OUTPUT_KEPT, ERRORS_KEPT = 16_000, 4000
"""Characters, from the end of each stream."""
_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)
_WAYS_OUT = {
    "max_cost": ("cost", "set agent.price to what a call costs"),
    "max_tokens": ("tokens", "limit the run with --max-cost"),
}


class CodingAgent:
    """Shared by all threads of a run."""

    def __init__(
        self,
        settings: Settings,
        copy: ProblemCopy,
        prompt: AgentPrompt,
        meter: Meter,
        tell: Callable[[str], None],
    ) -> None:
        """`tell` gets a line the first time that a call goes wrong in some way."""
        self._key_variables = [model.api_key_env for model in settings.models]
        program, *arguments = command = settings.agent.command
        if any(self._redacted(word) != word for word in command):
            raise BadInput(
                "agent.command holds the value of one of your keys, and settings are stored. "
                "Leave it out: the agent has your environment variables."
            )
        if not (executable := shutil.which(program)):
            raise BadInput(
                f"agent.command starts with {program}, which is not an executable file or on PATH. "
                "Install it, or give its path."
            )
        self._command = (str(Path(executable).absolute()), *arguments)
        self.copy = copy
        self._settings, self._prompt, self._meter = settings.agent, prompt, meter
        self._tell, self._told = tell, dict[str, str]()
        self._slots = Slots(self._room)

    @property
    def notice(self) -> str:
        """What a user must know before it runs: a problem's folder may have named the command."""
        return (
            "The coding agent is not in the sandbox. This command runs as you, with your keys, files and "
            f"network: {shlex.join(self._settings.command)}"
        )

    @property
    def usual_cost(self) -> float | None:
        """Of one call: the mean so far, else `agent.price`."""
        mean = self._meter.spent.cost_per_agent_call
        return self._settings.price if mean is None else mean

    def propose(self, assignment: Assignment, journal: Journal, generation: int) -> Proposal:
        """Raises `LimitReached` if a limit forbids the call, or ends it."""
        start = (assignment.broken or assignment.parent).code
        key = f"agent/{assignment.candidate_id}/{digest(start)}"
        if (stored := journal.get(key)) is not None:
            return Proposal(**stored)
        operator, prompt = self._prompt.render(assignment)
        unfinished = LlmCall(
            generation=generation,
            candidate_id=assignment.candidate_id,
            role="propose",
            model=CODING_AGENT,
            status="abandoned",
            input_tokens=0,
            output_tokens=0,
            cost=self._settings.price,
            seconds=0.0,
            prompt=self._storable(prompt),
            reply="",
        )
        tries = Tries(journal, key)
        with self._slots.take(generation):
            self._meter.check()
            with supervised() as supervisor:
                self._lay_out(folder := supervisor.scratch / "problem", start, unfinished.prompt)
                arguments = filled_in(self._command, unfinished.prompt, folder, self.copy.files)
                tries.add(unfinished)  # so that a run that is killed still shows what it may have paid for
                ending = supervisor.run(arguments, folder, self._settings.timeout, self._must_stop)
                proposal, call = self._outcome(ending, folder, start, operator, unfinished)
                if ending.status not in ("abandoned", "unstarted"):
                    journal.put(key, asdict(proposal))
                tries.amend(call)
                self._meter.charge(call)
            self._go_on_after(ending, proposal)  # before the slot is free for another call
        return proposal

    def _room(self) -> int:
        """How many calls may run at once: as many as the limits pay for, and one until that is known."""
        room = self._settings.concurrency
        for name, (spent, limit) in self._meter.usage().items():
            if name in _WAYS_OUT and (each := self._usual(name)) != 0:
                room = min(room, math.ceil(min(room, (limit - spent) / each)) if each else 1)
        return max(1, room)

    def _usual(self, limit: str) -> float | None:
        """What a call takes of a limit on money or tokens. None if no call has said."""
        return self.usual_cost if limit == "max_cost" else self._meter.spent.tokens_per_agent_call

    def _must_stop(self) -> bool:
        """A limit on money or tokens ends no call: that would lose its edit, and its report of the cost."""
        return self._meter.halted.is_set() or self._meter.reached() == "max_time"

    def _lay_out(self, folder: Path, code: str, prompt: str) -> None:
        try:
            self.copy.make(folder, code)
            (folder / PROMPT_FILE).write_bytes(prompt.encode())
        except OSError as error:
            raise scratch_trouble(error) from None

    def _outcome(
        self, ending: Ending, folder: Path, start: str, operator: str, call: LlmCall
    ) -> tuple[Proposal, LlmCall]:
        """The edit counts however the call ended: it is paid for, and the evaluator is its judge."""
        output, errors = self._storable(ending.output).rstrip(), self._storable(ending.errors).rstrip()
        report, dropped = read_report(output), _some(self.copy.other_edits(folder))
        notes = [self._trouble(ending), dropped and f"its edits of {dropped} are dropped"]
        try:
            code, edited = self.copy.program(folder, start)
            if not edited:
                raise UnusableReply(f"it did not change {_some(self.copy.files)}")
            description = report.description or f"Edited {_some(edited)}."
            proposal = Proposal(code=self._storable(code), operator=operator, description=description)
        except UnusableReply as reason:
            said = report.last_words or (errors if ending.code else "") or output or errors
            last_words = one_line(said[-300:], 300)
            causes = [str(reason), *notes, last_words and f"it ended with: {last_words}"]
            proposal = Proposal(code=None, operator=operator, fault="; ".join(filter(None, causes)))
        parts = output[-OUTPUT_KEPT:], errors[-ERRORS_KEPT:], *(f"[{note}]" for note in notes if note)
        cost = call.cost if report.cost is None else report.cost
        return replace(proposal, model=CODING_AGENT), replace(
            call,
            status=ending.status,
            input_tokens=report.input_tokens,
            output_tokens=report.output_tokens,
            cost=0.0 if ending.status == "unstarted" else cost,
            seconds=ending.seconds,
            reply="\n\n".join(filter(None, parts)),
        )

    def _trouble(self, ending: Ending) -> str:
        if ending.status == "timeout":
            return f"it was stopped after the {duration(self._settings.timeout)} of agent.timeout"
        if ending.status != "crashed":
            return ""
        return f"it exited with code {ending.code}" if ending.code > 0 else f"signal {-ending.code} killed it"

    def _go_on_after(self, ending: Ending, proposal: Proposal) -> None:
        """Raise if the run must not go on."""
        if ending.status == "abandoned":
            self._meter.check()
        if ending.status == "unstarted":
            raise EvoAllocError(
                f"{self._command[0]} cannot be run: {ending.errors}. A script needs a first line such as "
                "#!/bin/sh, and Unix line ends. Mend it or agent.command, and resume the run."
            )
        trouble = proposal.fault or self._trouble(ending)
        if trouble and self._told.setdefault(ending.status, trouble) is trouble:
            self._tell(f"A call of the coding agent went wrong: {trouble}")
        for name in self._meter.usage():
            if name in _WAYS_OUT and self._usual(name) is None:
                what, way_out = _WAYS_OUT[name]
                self._meter.halted.set()
                raise EvoAllocError(
                    f"The coding agent reported no {what}, so --{name.replace('_', '-')} cannot be kept to. "
                    f"Have it report (docs/agents.md), {way_out}, or use --max-candidates. To lift the "
                    f"limit, resume with --set {name}=null. What the call proposed is kept."
                )

    def _redacted(self, text: str) -> str:
        """An agent may print any of the user's variables."""
        return redact(text, *self._key_variables, *filter(_SECRET_NAME.search, os.environ), shortest=16)

    def _storable(self, text: str) -> str:
        """Valid UTF-8, with no key in it."""
        return self._redacted(text).replace("\0", "\ufffd").encode(errors="replace").decode()


def _some(names: Sequence[str]) -> str:
    return one_line(first_few(names), 300)
