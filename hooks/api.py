"""The route for hooks. Whatever it is sent, it answers with something that cannot hurt a session."""

import json
import logging

from django.http import HttpRequest, HttpResponse
from ninja import Router

from hooks.connection import report_trouble
from hooks.hosts import claude_code
from memories.system.files import encodable

logger = logging.getLogger(__name__)
router = Router(tags=["hooks"])

_ANY_OBJECT = {"requestBody": {"content": {"application/json": {"schema": {"type": "object"}}}}}


@router.post("", openapi_extra=_ANY_OBJECT)
def hook(request: HttpRequest) -> HttpResponse:
    """Takes a hook's input, unchanged, and returns its output."""
    event = _parse(request.body)
    try:
        output = claude_code.answer(event)
    except Exception as error:  # the edge of a hook
        logger.exception("The %s hook failed", event.hook_event_name)
        report_trouble(f"a hook failed with {type(error).__name__}; see server.log")
        output = {}
    return HttpResponse(
        json.dumps(output, ensure_ascii=False).encode(errors="replace"), content_type="application/json"
    )


def _parse(body: bytes) -> claude_code.Event:
    try:
        fields = json.loads(body.decode(errors="replace"))
        given = {key: _storable(value) for key, value in fields.items() if value is not None}
        return claude_code.Event.model_validate(given)
    except (ValueError, AttributeError, RecursionError):
        return claude_code.Event()


def _storable(value: object) -> object:
    return encodable(value).replace("\0", "") if isinstance(value, str) else value
