"""What a provider's error means. A status doesn't say: an empty account and a busy minute are both 429."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from evoalloc_core.models.library import litellm, response_header

TRANSIENT = frozenset({"rate_limit", "timeout", "unreachable", "server_error"})
"""The statuses that may pass if we wait."""

_BY_CODE = {
    400: "bad_request",
    401: "unauthorized",
    402: "quota",
    403: "unauthorized",
    404: "not_found",
    405: "not_found",
    408: "timeout",
    413: "overflow",
    422: "bad_request",
    429: "rate_limit",
}
_OVERFLOW = re.compile(
    r"context[ _](length|window|size|limit)|maximum context|maximum model length"
    r"|(prompt|input) is too long|too many (input )?tokens|input token count|maximum input length"
)
_QUOTA = re.compile(
    r"exceeded your current quota|credit balance|insufficient (credit|balance|fund)|api usage limits"
)
_SPENT = re.compile(r"insufficient_quota|quotaid\W+\w*perday")
_UNREACHABLE = re.compile(
    r"connection refused|name or service not known|name resolution|nodename nor servname"
)


@dataclass(frozen=True)
class Failure:
    status: str
    message: str
    retry_after: float | None = None
    """Seconds that the provider asked us to wait."""


def diagnose(error: Exception) -> Failure:
    """Sort one of LiteLLM's exceptions by what can be done about it."""
    said = _with_causes(error)
    wait = _retry_after(error, said)
    message = re.sub(r"^(litellm\.\w+: |\w+Error: |\w+Exception - )+", "", str(error))
    message = message.partition("Traceback (most")[0].strip()
    if (code := getattr(error, "status_code", 0)) in _BY_CODE and code != 408:
        message = f"HTTP {code}: {message}"
    return Failure(_status(error, said, wait), message, wait)


def _status(error: Exception, said: str, wait: float | None) -> str:
    status = _BY_CODE.get(getattr(error, "status_code", 0), "server_error")
    # Gemini words its limit per minute like an empty account, but says when to come back.
    # It says so for its limit per day too, where waiting is of no use.
    if _SPENT.search(said) or (_QUOTA.search(said) and wait is None):
        return "quota"
    if "api_key_invalid" in said:  # Gemini sends it as a 400
        return "unauthorized"
    if isinstance(error, litellm().ContentPolicyViolationError):
        return "refused"
    if isinstance(error, litellm().ContextWindowExceededError):
        return "overflow"
    if status in ("bad_request", "server_error") and _OVERFLOW.search(said):
        return "overflow"
    if status == "server_error" and _UNREACHABLE.search(said):
        return "unreachable"
    if "error converting to valid response" in said:  # a garbled reply, which LiteLLM blames on the request
        return "server_error"
    return status


def _with_causes(error: BaseException | None) -> str:
    """The error and its causes, in lower case: LiteLLM's own message drops the provider's error code."""
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or error.__context__
    return " ".join(f"{link} {getattr(link, 'body', '')}" for link in chain).lower()


def _retry_after(error: Exception, said: str) -> float | None:
    header = response_header(error, "retry-after")
    if re.fullmatch(r"\d+(\.\d+)?", header):
        return float(header)
    try:
        moment = parsedate_to_datetime(header)
    except ValueError:
        hint = re.search(r"(?:retry in |retrydelay\W+)(\d+(?:\.\d+)?)s", said)
        return float(hint[1]) if hint else None
    return max(0.0, (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds())
