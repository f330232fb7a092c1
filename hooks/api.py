"""The route for hooks. Whatever it is sent, it answers with something that cannot hurt a session."""

import json
import logging

from django.http import HttpRequest, HttpResponse
from ninja import Router, Schema

from hooks import answers
from hooks.agents.base import HookInput
from hooks.client import DEFAULT_AGENT, ENVIRONMENT_HEADER
from hooks.client.connection import report_trouble
from memories.system.files import encodable

logger = logging.getLogger(__name__)
router = Router(tags=["hooks"])

_ANY_OBJECT = {"requestBody": {"content": {"application/json": {"schema": {"type": "object"}}}}}


class HookOut(Schema):
    """In the terms of the agent that asked. It is empty when there is nothing to say."""

    model_config = {"extra": "allow"}

    systemMessage: str | None = None
    hookSpecificOutput: dict[str, str] | None = None


@router.post("", response=HookOut, openapi_extra=_ANY_OBJECT)
def hook(request: HttpRequest, agent: str = DEFAULT_AGENT) -> HttpResponse:
    """Takes a hook's input, unchanged, and returns its output."""
    output = reply(agent, request.body, request.headers.get(ENVIRONMENT_HEADER, ""))
    return HttpResponse(output, content_type="application/json")


def reply(agent: str, body: bytes, environment_header: str = "") -> bytes:
    host = answers.host_for(agent)
    try:
        output = answers.respond(host, _parse(body), environment_in(environment_header))
    except Exception as error:  # the edge of a hook
        logger.exception("A hook of %s failed", agent)
        report_trouble(f"a hook failed with {type(error).__name__}; see server.log")
        output = {}
    return json.dumps(output, ensure_ascii=False).encode(errors="replace")


def environment_in(header: str) -> dict[str, str]:
    """Return the variables that a client has sent of its environment."""
    pairs = bytes.fromhex(header).decode(errors="replace").split("\0")
    return dict(pair.split("=", 1) for pair in pairs if pair)


def _parse(body: bytes) -> HookInput:
    try:
        payload = storable(json.loads(body.decode(errors="replace")))
    except (ValueError, RecursionError):
        return {}
    return payload if isinstance(payload, dict) else {}


def storable(value: object) -> object:
    """Return a JSON value without lone surrogates, NUL characters and null fields.

    Every request's body passes through it, so what lies behind the API can store any string that it gets.
    """
    if isinstance(value, str):
        return encodable(value).replace("\0", "")
    if isinstance(value, list):
        return [storable(each) for each in value]
    if isinstance(value, dict):
        return {storable(key): storable(each) for key, each in value.items() if each is not None}
    return value
