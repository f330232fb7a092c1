"""A scripted stand-in for the Anthropic Messages API, on loopback."""

from __future__ import annotations

import json
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]

ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def text(value: str) -> Json:
    return {"type": "text", "text": value}


def tool_use(name: str, /, **arguments: Any) -> Json:
    return {"type": "tool_use", "id": _new_id("toolu"), "name": name, "input": arguments}


def _new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex[:24]}"


def _strings(value: Any) -> Iterator[str]:
    """Yield the prose in a system prompt, message or content block."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item)
    elif isinstance(value, dict):
        yield from _strings(value.get("text"))
        yield from _strings(value.get("content"))


@dataclass
class Request:
    """One HTTP request the CLI made."""

    time: float
    path: str
    headers: dict[str, str]
    size: int
    body: Json
    key: str = ""  # the made-up one that it was sent with

    @property
    def text(self) -> str:
        """All prose the model would read: system prompt and messages."""
        return "\n".join(_strings([self.body.get("system"), self.body.get("messages")]))

    @property
    def latest(self) -> str:
        """The prose that follows the last assistant message."""
        messages = self.body.get("messages", [])
        last = max((i for i, m in enumerate(messages) if m["role"] == "assistant"), default=-1)
        return "\n".join(_strings(messages[last + 1 :]))

    @property
    def tools(self) -> list[str]:
        return [tool["name"] for tool in self.body.get("tools", [])]


@dataclass
class Reply:
    """One scripted answer. The first unused reply that matches a request is played.

    content:    a string, or blocks from text() and tool_use().
                With an error status, the error message.
    when:       play only if this occurs in Request.latest.
    with_tools: play only if the request does (True) or does not (False) offer tools.
                Interactive sessions make tool-less side calls (for the session title);
                True keeps those from using up the script.
    repeat:     never use this reply up.
    delay:      seconds to wait before answering; a large value simulates a hang.
    """

    content: str | list[Json] = "OK"
    when: str = ""
    with_tools: bool | None = None
    repeat: bool = False
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    delay: float = 0.0
    stop_reason: str | None = None

    def matches(self, request: Request) -> bool:
        return self.when in request.latest and self.with_tools in (None, bool(request.tools))


def _message(reply: Reply, request: Request) -> Json:
    blocks = [text(reply.content)] if isinstance(reply.content, str) else reply.content
    blocks = [{**b, "id": _new_id("toolu")} if reply.repeat and "id" in b else b for b in blocks]
    calls_tool = any(block["type"] == "tool_use" for block in blocks)
    return {
        "id": _new_id("msg"),
        "type": "message",
        "role": "assistant",
        "model": request.body.get("model", "mock"),
        "content": blocks,
        "stop_reason": reply.stop_reason or ("tool_use" if calls_tool else "end_turn"),
        "stop_sequence": None,
        "usage": {"input_tokens": request.size // 4, "output_tokens": len(json.dumps(blocks)) // 4},
    }


def _events(message: Json) -> Iterator[Json]:
    """Turn a complete message into the events of a streamed one."""
    yield {"type": "message_start", "message": {**message, "content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        if block["type"] == "tool_use":
            start = {**block, "input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        else:
            start = text("")
            deltas = [{"type": "text_delta", "text": block["text"]}]
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": message["stop_reason"], "stop_sequence": None},
        "usage": {"output_tokens": message["usage"]["output_tokens"]},
    }
    yield {"type": "message_stop"}


class MockAPI:
    """Serves /v1/messages on 127.0.0.1 and records every request.

    A request is answered by ``responder`` if that returns a Reply, else by the
    script, else with "OK".
    """

    def __init__(
        self,
        script: Iterable[Reply] = (),
        *,
        responder: Callable[[Request], Reply | None] | None = None,
    ) -> None:
        self.script = list(script)
        self.responder = responder
        self.requests: list[Request] = []
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self._handler())

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self._server.server_port}"

    @property
    def messages(self) -> list[Request]:
        """The requests that asked the model for an answer."""
        return [r for r in self.requests if r.path == "/v1/messages"]

    def __enter__(self) -> MockAPI:
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def _record(self, request: Request) -> None:
        with self._lock:
            self.requests.append(request)

    def _choose(self, request: Request) -> Reply:
        if self.responder and (chosen := self.responder(request)):
            return chosen
        with self._lock:
            for index, reply in enumerate(self.script):
                if reply.matches(request):
                    return reply if reply.repeat else self.script.pop(index)
        return Reply()

    def _answer(self, request: Request) -> tuple[int, dict[str, str], str]:
        headers = {"content-type": "application/json", "request-id": _new_id("req")}
        if request.path == "/v1/messages/count_tokens":
            return 200, headers, json.dumps({"input_tokens": request.size // 4})
        reply = self._choose(request) if request.path == "/v1/messages" else Reply("not mocked", status=404)
        self._closing.wait(reply.delay)
        headers |= reply.headers
        if reply.status != 200:
            error = {"type": ERROR_TYPES.get(reply.status, "api_error"), "message": reply.content}
            return reply.status, headers, json.dumps({"type": "error", "error": error})
        message = _message(reply, request)
        if not request.body.get("stream"):
            return 200, headers, json.dumps(message)
        stream = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in _events(message))
        return 200, headers | {"content-type": "text/event-stream"}, stream

    def _handler(self) -> type[BaseHTTPRequestHandler]:
        api = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                raw = self.rfile.read(int(self.headers.get("content-length", 0)))
                request = Request(
                    time=time.time(),
                    path=self.path.partition("?")[0],
                    headers={
                        name.lower(): "<hidden>" if name.lower() in ("x-api-key", "authorization") else value
                        for name, value in self.headers.items()
                    },
                    size=len(raw),
                    body=json.loads(raw or b"{}"),
                    key=self.headers.get("x-api-key") or self.headers.get("authorization", "").removeprefix("Bearer "),
                )
                api._record(request)
                status, headers, body = api._answer(request)
                payload = body.encode()
                try:
                    self.send_response(status)
                    for name, value in headers.items():
                        self.send_header(name, value)
                    self.send_header("content-length", str(len(payload)))
                    self.end_headers()
                    if self.command != "HEAD":
                        self.wfile.write(payload)
                except ConnectionError:
                    pass  # the CLI gave up waiting

            do_GET = do_HEAD = do_POST

            def log_message(self, format: str, *args: Any) -> None:
                pass

        return Handler
