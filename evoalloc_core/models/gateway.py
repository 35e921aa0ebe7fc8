"""The one way to a model: each request is limited, retried, journalled and charged here."""

import copy
import functools
import logging
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import wait
from typing import Any

from evoalloc_core.base.errors import BadInput, EvoAllocError
from evoalloc_core.base.journal import Journal, MemoryJournal
from evoalloc_core.base.prompts import clip
from evoalloc_core.base.text import one_line
from evoalloc_core.base.threads import Slots, spawn
from evoalloc_core.budget.meter import Meter
from evoalloc_core.models.billing import Charge
from evoalloc_core.models.calls import Tries
from evoalloc_core.models.credentials import redact
from evoalloc_core.models.endpoint import Completion, Endpoint
from evoalloc_core.models.endpoints import Endpoints
from evoalloc_core.models.failures import Failure
from evoalloc_core.models.options import may_be_about_schema
from evoalloc_core.models.request import Ask, Reply, Request
from evoalloc_core.models.retries import THEN_RESUME, Retries, Standing
from evoalloc_core.records.tables import LlmCall
from evoalloc_core.settings.models import ModelSettings, ProviderSettings

_ANSWERED = frozenset({"ok", "empty", "truncated", "refused"})
_POLL = 0.05
_GRACE = 1.0
"""Seconds that a reply, already being paid for, may still take once the run is shutting down."""
_FEWEST_TOKENS = 16
"""The lowest cap on a reply that OpenAI accepts."""


class Gateway:
    """Shared by all threads of a run."""

    def __init__(
        self,
        models: Sequence[ModelSettings],
        provider: ProviderSettings,
        meter: Meter,
        *,
        api_base: str | None = None,
        embedders: Sequence[ModelSettings] = (),
    ) -> None:
        self.tell: Callable[[str], None] = logging.getLogger("evoalloc").warning
        """Gets a line, from any thread, when a model keeps the run waiting or a request is given up."""
        self._endpoints = Endpoints(models, api_base, embedders)
        self._embedders = {model.name for model in embedders}
        self._provider = provider
        self._meter = meter
        self._slots = Slots(lambda: provider.concurrency)
        self._standings: dict[str, Standing] = {}

    def preflight(self, names: Iterable[str], earlier: Iterable[LlmCall] = ()) -> None:
        """Raise `BadInput` for whatever is wrong with these models' settings.

        Nothing is sent, unless a limit on money needs a price that only a model's replies can give, and
        the run's `earlier` calls have none. Only then are those read.
        """
        unpriced = [name for name in names if self.price(name, 0, 0) is None]
        if not unpriced or self._meter.max_cost is None:
            return
        for call in earlier:
            if call.model in unpriced and call.cost is not None:
                tariff = self._endpoints.endpoint(call.model).tariff
                tariff.learn(call.input_tokens, call.output_tokens, call.cost)
        for name in unpriced:
            if self.estimate(name, 0, 0) is None:
                self.try_out(name, max_tokens=_FEWEST_TOKENS)
            if self.estimate(name, 0, 0) is None:
                raise BadInput(
                    f"--max-cost needs a price for model {name}, whose replies do not report their cost. "
                    "List it under `models` with input_price and output_price, in US dollars per million "
                    "tokens, or use --max-tokens."
                )

    def try_out(self, name: str, **parameters: float) -> Reply:
        """Make a tiny request that belongs to no run, and so to none of its limits."""
        apart, embeds = copy.copy(self), name in self._embedders
        apart._meter, apart._standings = Meter(), {}
        request = Request(
            key="check",
            role="check",
            model=name,
            system="Be brief.",
            user="Answer with the word OK.",
            parameters={} if embeds else parameters,
            embedding=embeds,
        )
        try:
            return apart._ask(MemoryJournal(), 0, request)
        except EvoAllocError as error:
            raise type(error)(str(error).replace(THEN_RESUME, ".")) from None

    def price(self, name: str, input_tokens: int, output_tokens: int) -> float | None:
        """What a request of this size costs by the settings or the price list, if either has the model."""
        return self._endpoints.endpoint(name).tariff.price(input_tokens, output_tokens)

    def estimate(self, name: str, input_tokens: int, output_tokens: int) -> float | None:
        """`price`, or else a figure from what replies have cost. It moves, so no search may depend on it."""
        return self._endpoints.endpoint(name).tariff.estimate(input_tokens, output_tokens)

    def bind(self, journal: Journal, generation: int) -> Ask:
        """Ask on behalf of one generation."""
        return functools.partial(self._ask, journal, generation)

    def _ask(self, journal: Journal, generation: int, request: Request) -> Reply:
        tries = Tries(journal, request.key, request.about)
        if _prompt_to_send(request, tries) is not None:
            self._pursue(request, tries, generation)
        last = tries.calls[-1]
        tokens = last.input_tokens + last.output_tokens
        if last.status in ("ok", "empty", "truncated"):
            return Reply(last.model, last.reply, None if last.status == "ok" else last.status, tokens)
        if tries.given_up:
            return Reply(last.model, "", "timeout", tokens)
        trouble = "refused" if last.status == "refused" else "overflow"
        return Reply(last.model, "", trouble, tokens, one_line(last.reply, 300))

    def _pursue(self, request: Request, tries: Tries, generation: int) -> None:
        """Add tries until the request is settled."""
        endpoint, schema = self._endpoints.endpoint(request.model), request.schema
        standing = self._standings.setdefault(
            request.model, Standing(endpoint.settings, lambda line: self.tell(line))
        )
        retries = Retries(standing, self._provider, self._meter, tries.calls)
        while (user := _prompt_to_send(request, tries)) is not None:
            with self._slots.take(generation):
                self._meter.check()
                options = endpoint.options(schema, request.parameters)
                result, call = self._try(endpoint, request, user, options, generation, retries)
                # Before the slot is free, so that whoever gets it next sees what was spent.
                self._meter.charge(call)
                tries.add(call)
                standing.note(call.status, replied=isinstance(result, Completion))
            if result.status == "refused":
                retries.after_refusal(call)
            elif isinstance(result, Completion):
                if schema is not request.schema:
                    endpoint.accepted.drop_schemas()
            elif result.status == "overflow" or endpoint.accepted.drop_named(
                result, options, request.parameters
            ):
                schema = request.schema
            elif may_be_about_schema(result, options):
                schema = None  # for this request alone, until its reply shows that the schema was the cause
            elif not retries.after_failure(result, call):
                tries.give_up()

    def _try(
        self,
        endpoint: Endpoint,
        request: Request,
        user: str,
        options: Mapping[str, Any],
        generation: int,
        retries: Retries,
    ) -> tuple[Completion | Failure, LlmCall]:
        """Make one request, and the row that tells of it."""
        model, timeout = endpoint.settings, self._provider.timeout
        system, user = _storable(model, request.system), _storable(model, user)
        prompt, began = user if request.embedding else f"{system}\n\n{user}", time.monotonic()
        send = endpoint.embed if request.embedding else functools.partial(endpoint.send, system)
        result = self._in_time(lambda: send(user, options, timeout), retries)
        seconds = time.monotonic() - began
        if isinstance(result, Completion):
            text, charge = result.text, Charge(result.input_tokens, result.output_tokens, result.cost)
        else:
            text = clip(redact(result.message, model.api_key_env, shortest=4), 600)
            charge = Charge(0, 0, endpoint.tariff.estimate(0, 0))
            if result.status == "timeout":
                writing = 0 if request.embedding else min(seconds, timeout)
                charge = endpoint.tariff.for_timeout(prompt, options, writing)
        return result, LlmCall(
            generation=generation,
            candidate_id=request.candidate_id,
            role=request.role,
            model=request.model,
            status=result.status,
            input_tokens=charge.input_tokens,
            output_tokens=charge.output_tokens,
            cost=charge.cost,
            seconds=seconds,
            prompt=prompt,
            reply=_storable(model, text),
        )

    def _in_time(self, send: Callable[[], Completion | Failure], retries: Retries) -> Completion | Failure:
        """Send from a thread that can be abandoned: a socket's timeout misses a slow trickle, and Ctrl-C."""
        began, timeout = time.monotonic(), self._provider.timeout
        outcome = spawn(send, threading.Event())
        while not wait([outcome], _POLL).done:
            if self._meter.halted.is_set() and not wait([outcome], _GRACE).done:
                return Failure("abandoned", "The run stopped before the reply came.")
            if time.monotonic() - began > timeout:
                break
            retries.while_waiting(time.monotonic() - began)
        result = outcome.result() if outcome.done() else None
        if result is None or (result.status == "timeout" and time.monotonic() - began >= timeout):
            return Failure("timeout", f"No reply within the {timeout:g} s of provider.timeout.")
        return result


def _prompt_to_send(request: Request, tries: Tries) -> str | None:
    """The longest that has not overflowed. None if the request is settled."""
    if tries.given_up or (tries.calls and tries.calls[-1].status in _ANSWERED):
        return None
    overflows = sum(call.status == "overflow" and call.model == request.model for call in tries.calls)
    shorter = request.shorten() if overflows and request.shorten else request.shorter
    prompts = [request.user, *shorter]
    return prompts[overflows] if overflows < len(prompts) else None


def _storable(model: ModelSettings, text: str) -> str:
    """Valid UTF-8, with no key in it. A short key is a placeholder, and may be a word of the program."""
    return redact(text, model.api_key_env, shortest=16).encode(errors="replace").decode()
