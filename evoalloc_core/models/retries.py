"""What follows a failed request, and what the user is told: another try, giving it up, or a stop."""

import math
import random
import threading
import time
from collections.abc import Callable, Sequence

from evoalloc_core.base.errors import EvoAllocError, Interrupted, TransientError
from evoalloc_core.base.text import duration, one_line
from evoalloc_core.budget.meter import Meter
from evoalloc_core.models.failures import TRANSIENT, Failure
from evoalloc_core.records.tables import LlmCall
from evoalloc_core.settings.models import ModelSettings, ProviderSettings

THEN_RESUME = ", then resume the run."
LONGER_OR_SHORTER = "Raise provider.timeout or, if the model writes on and on, give it a lower max_tokens"

_FIRST_CONTACT_RETRIES = 2
"""An address where nothing has ever answered is more likely wrong than down."""
_TIMEOUT_TRIES = 2
"""Each may be billed in full."""
_TIMEOUTS_IN_A_ROW = 6
"""After this many, the fault is taken to lie with the model or the deadline, and not with one prompt."""
_REFUSALS_AT_FIRST = 20
"""A model that refuses this many requests, and has answered none, will refuse the rest."""
_LONGEST_BACKOFF = 40
_SHORT_PAUSE = 2
_NOTICEABLE = 5
"""Seconds of waiting that are worth a line."""
_QUIET = 30
"""Seconds between two lines about one model and one kind of trouble."""
_PASSING = {
    "rate_limit": "is rate-limited",
    "timeout": "timed out",
    "unreachable": "cannot be reached",
    "server_error": "is failing",
}
_CAUSES = {
    "unauthorized": ("refused the key", "Check the key, and the model's api_key_env"),
    "not_set_up": ("cannot be asked", "Provide what is missing"),
    "not_found": ("was not found", "Check the model's name and api_base"),
    "quota": ("has run out of quota", "Add credit, or raise the key's budget"),
    "bad_request": ("rejected the request", "Check the model's name and parameters"),
    "refused": ("refuses every request", "Reword the description or the prompts, or choose another model"),
    "rate_limit": ("is still rate-limited", "Wait, or lower provider.concurrency"),
    "timeout": ("keeps timing out", f"Each try may be billed, and is counted. {LONGER_OR_SHORTER}"),
    "unreachable": ("cannot be reached", "Check the address, and that the server is up"),
    "server_error": ("keeps failing", "Wait until the provider is back"),
}


class Standing:
    """How one model has fared since the run was opened. All requests to it share this."""

    def __init__(self, model: ModelSettings, tell: Callable[[str], None]) -> None:
        self.model, self._tell = model, tell
        self.answers = 0
        self.timeouts = self.refusals = 0
        """Since its last answer."""
        self._told_at: dict[str, float] = {}
        self._lock = threading.Lock()

    def note(self, status: str, *, replied: bool) -> None:
        with self._lock:
            self.timeouts += status == "timeout"
            self.refusals += status == "refused"
            if replied and status != "refused":
                self.answers, self.timeouts, self.refusals = self.answers + 1, 0, 0

    def tell(self, topic: str, line: str) -> None:
        """Many requests meet the same trouble at once, and one line does for all."""
        with self._lock:
            if (now := time.monotonic()) - self._told_at.get(topic, -math.inf) < _QUIET:
                return
            self._told_at[topic] = now
        self._tell(line)


class Retries:
    """Those of one request."""

    def __init__(
        self, standing: Standing, provider: ProviderSettings, meter: Meter, earlier: Sequence[LlmCall] = ()
    ) -> None:
        """`earlier` are its tries from before a resume."""
        self._standing, self._provider, self._meter = standing, provider, meter
        self._name = standing.model.handle
        self._failures = self._timeouts = 0
        self._waited = 0.0
        self._answers_before = standing.answers
        self._timed_out_before = any(call.status == "timeout" for call in earlier)

    def while_waiting(self, seconds: float) -> None:
        """A slow reply is usual, so it is told of only once it is halfway to the deadline."""
        if seconds > max(_NOTICEABLE, self._provider.timeout / 2):
            self._standing.tell(
                "waiting",
                f"Waiting for {self._name}: no reply after {duration(seconds)}, "
                f"and provider.timeout is {self._provider.timeout:g} s.",
            )

    def after_refusal(self, call: LlmCall) -> None:
        """It ends only its own request, unless the model refuses everything."""
        standing = self._standing
        if not standing.answers and standing.refusals >= _REFUSALS_AT_FIRST:
            raise EvoAllocError(self._explain(Failure("refused", ""), call))
        standing.tell("refused", f"{self._name} refused a request{_quoted(call, 200)}. The run goes on.")

    def after_failure(self, failure: Failure, call: LlmCall) -> bool:
        """Wait until another try is in order. False to give the request up; raises to stop the run."""
        if failure.status == "abandoned":
            raise Interrupted
        standing, asked = self._standing, failure.retry_after or 0.0
        self._failures += 1
        self._timeouts += failure.status == "timeout"
        used_up = self._failures > self._provider.retries
        if failure.status == "timeout" and (used_up or self._timeouts >= _TIMEOUT_TRIES):
            if self._is_the_model_too_slow():
                raise EvoAllocError(self._explain(failure, call))
            standing.tell(
                "given up", f"Gave up a request to {self._name} that timed out. {LONGER_OR_SHORTER}."
            )
            return False
        may_pass = failure.status in TRANSIENT and asked <= self._provider.max_wait
        if failure.status == "unreachable" and not (standing.answers or standing.refusals):
            may_pass &= self._failures <= min(self._provider.retries, _FIRST_CONTACT_RETRIES)
        if used_up or not may_pass:
            # A retry of the task would not heed a long Retry-After.
            kind = TransientError if may_pass and asked <= _SHORT_PAUSE else EvoAllocError
            raise kind(self._explain(failure, call))
        self._wait(call, asked)
        return True

    def _is_the_model_too_slow(self) -> bool:
        """Or else it is this prompt that it cannot finish."""
        standing = self._standing
        if standing.answers > self._answers_before:  # requests that are sent together time out together, last
            return False
        # A resume may have only this request left to make, and must get past it.
        is_unproven = not standing.answers and not self._timed_out_before
        return is_unproven or standing.timeouts >= _TIMEOUTS_IN_A_ROW

    def _wait(self, call: LlmCall, asked: float) -> None:
        # The jitter keeps threads that failed together from returning together. It moves no result.
        growth = min(2 ** (self._failures - 1), _LONGEST_BACKOFF) * random.SystemRandom().uniform(0.75, 1.25)
        delay = max(self._provider.backoff * growth, asked)
        if self._meter.max_time is not None:
            delay = min(delay, self._meter.max_time - self._meter.seconds)
        self._waited += delay + (call.seconds if self._failures > 1 else 0)  # one failure is no news
        if self._waited >= _NOTICEABLE or call.status == "timeout":
            tries = _TIMEOUT_TRIES - self._timeouts if call.status == "timeout" else math.inf
            left = min(tries, self._provider.retries + 1 - self._failures)
            self._standing.tell(
                "retrying",
                f"Waiting for {self._name}, which {_PASSING[call.status]}{_quoted(call, 200)}. "
                f"Next try in {duration(max(1, delay))}; {left:.0f} left.",
            )
        self._meter.sleep(delay)

    def _explain(self, failure: Failure, call: LlmCall) -> str:
        model, (cause, remedy) = self._standing.model, _CAUSES[failure.status]
        if failure.status == "unauthorized" and model.api_base and not model.api_key_env:
            cause = "wants a key"
            remedy = "None is sent to an api_base unless the model's api_key_env names one: set it"
        where = f" at {model.api_base}" if model.api_base else ""
        pause = f" It asks for a pause of {failure.retry_after:.0f} s." if failure.retry_after else ""
        return f"Model {model.name}{where} {cause}{_quoted(call, 700)}.{pause} {remedy}{THEN_RESUME}"


def _quoted(call: LlmCall, width: int) -> str:
    """What the provider said, in brackets."""
    said = one_line(call.reply, width).removesuffix(".")
    return f" ({said})" if said else ""
