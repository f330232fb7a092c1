"""The route for hooks. Whatever it is sent, it answers with something that cannot hurt a session."""

import json
import logging

from django.http import HttpRequest, HttpResponse
from ninja import Router, Schema

from hooks import answers, hosts
from hooks.connection import report_trouble
from hooks.hosts.base import Json, host_for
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
def hook(request: HttpRequest, agent: str = hosts.DEFAULT) -> HttpResponse:
    """Takes a hook's input, unchanged, and returns its output."""
    return HttpResponse(reply(agent, request.body), content_type="application/json")


def reply(agent: str, body: bytes) -> bytes:
    host = host_for(agent)
    try:
        output = answers.respond(host, _parse(body))
    except Exception as error:  # the edge of a hook
        logger.exception("A hook of %s failed", agent)
        report_trouble(f"a hook failed with {type(error).__name__}; see server.log")
        output = {}
    return json.dumps(output, ensure_ascii=False).encode(errors="replace")


def _parse(body: bytes) -> Json:
    try:
        payload = json.loads(body.decode(errors="replace"), object_hook=_storable)
    except (ValueError, RecursionError):
        return {}
    return payload if isinstance(payload, dict) else {}


def _storable(record: Json) -> Json:
    texts = {key: encodable(text).replace("\0", "") for key, text in record.items() if isinstance(text, str)}
    return {key: value for key, value in record.items() if value is not None} | texts
