"""A scripted, OpenAI-compatible model server on loopback."""

import contextlib
import json
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

USAGE = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
"""What every reply claims to have used, unless the script says otherwise."""


@dataclass(frozen=True)
class Received:
    """A request, as the script sees it. Header names are in lower case."""

    path: str
    body: dict
    headers: dict

    @property
    def model(self):
        return self.body.get("model")

    @property
    def system(self):
        return self._said_by("system", "developer")

    @property
    def user(self):
        return self._said_by("user")

    @property
    def schema(self):
        return self.body.get("response_format", {}).get("json_schema", {}).get("name")

    def _said_by(self, *roles):
        return "\n".join(m["content"] for m in self.body["messages"] if m["role"] in roles)


@dataclass(frozen=True)
class Raw:
    """A whole HTTP response, sent after `delay` seconds. A body that is not text is sent as JSON."""

    status: int = 200
    body: Any = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    delay: float = 0.0


def completion(content, *, finish_reason="stop", usage=USAGE):
    """The body of a successful response."""
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": content},
        "finish_reason": finish_reason,
    }
    body = {"id": "scripted", "object": "chat.completion", "created": 0, "model": "scripted"}
    return body | {"choices": [choice]} | ({"usage": usage} if usage else {})


def embedding(vector):
    """A successful response from an embedding model."""
    data = [{"object": "embedding", "index": 0, "embedding": vector}]
    usage = {"prompt_tokens": 100, "total_tokens": 100}
    return Raw(200, {"object": "list", "model": "scripted", "data": data, "usage": usage})


def error(status, message, *, code=None, headers=None):
    """A failure in OpenAI's form."""
    return Raw(status, {"error": {"message": message, "type": code, "code": code}}, headers or {})


class ModelServer:
    """Answers each request with `script(request)`: text, a dict (sent as JSON text) or a `Raw`.

    An exception in the script is answered with a 500, and raised again when the `with` block ends.
    """

    def __init__(self, script):
        self.script = script
        self.requests = []
        self._errors = []
        self._closing = threading.Event()

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.respond = self._respond
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()
        if self._errors:
            raise self._errors[0]

    def _respond(self, request):
        self.requests.append(request)
        try:
            answer = self.script(request)
        except Exception as failure:  # noqa: BLE001 - it belongs to the test, which is in another thread
            self._errors.append(failure)
            return error(500, f"the script failed: {failure!r}")
        if not isinstance(answer, Raw):
            answer = Raw(200, completion(json.dumps(answer) if isinstance(answer, dict) else answer))
        self._closing.wait(answer.delay)
        return answer


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        length = int(self.headers.get("Content-Length", 1))
        if len(received := self.rfile.read(length)) < length:  # the client was killed
            return
        body = json.loads(received)
        headers = {name.lower(): value for name, value in self.headers.items()}
        answer = self.server.respond(Received(self.path, body, headers))
        payload = (answer.body if isinstance(answer.body, str) else json.dumps(answer.body)).encode()
        sent = {"Content-Type": "application/json", "Content-Length": str(len(payload)), **answer.headers}
        with contextlib.suppress(ConnectionError):  # the client timed out, or was killed
            self.send_response(answer.status)
            for name, value in sent.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(payload)

    def log_message(self, *_):
        pass
