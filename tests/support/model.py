"""Scripted replies to memem's own model calls, which reach the scripted API through the real `claude -p`."""

import json

from tests.support.mock_api import MockAPI, Reply, tool_use
from tests.support.tools import ROOT

_OPENINGS = {file.stem: file.read_text("utf-8")[:60] for file in (ROOT / "mining" / "prompts").glob("*.md")}
_NOTHING = {
    "extract": {"memories": []},
    "reconcile": {"verdicts": []},
    "unless": {"unless": []},
    "recurring": {"memories": []},
    "cues": {"notes": []},
    "playbook": {"statements": []},
    "briefing": Reply("NONE"),
}
USAGE_LIMIT = Reply("You've hit your usage limit", status=429, headers={"x-should-retry": "false", "retry-after": "0"})
BROKEN = Reply("The request is wrong", status=400)
HANG = Reply(delay=600)


def lesson(content, evidence=None, **fields):
    usual = {"title": content[:60], "kind": "decision", "importance": 4, "cues": ["a cue"], "scope": "project"}
    return usual | {"content": content, "evidence": evidence or content, **fields}


class Model(MockAPI):
    """`replies[purpose]` is an answer, a Reply, or a function from the call's input to either."""

    def __init__(self):
        super().__init__(responder=self._respond)
        self.replies = dict(_NOTHING)

    def extracts(self, *lessons):
        self.replies["extract"] = {"memories": list(lessons)}

    def judges(self, action, target="", **fields):
        """Gives every candidate this verdict, about the stored memory whose text has `target` in it."""

        def verdicts(data):
            label = next((each["id"] for each in data["existing"] if target in each["content"]), None)
            verdict = {"action": action, "target": label, **fields}
            return {"verdicts": [{"number": each["number"], **verdict} for each in data["candidates"]]}

        self.replies["reconcile"] = verdicts

    def inputs(self, purpose):
        """The data of each call. The one-token probe for a cut prompt, which repeats a call's data, is left out."""
        calls = [each for each in self.messages if _is_first_turn(each) and each.body.get("max_tokens") != 1]
        return [_input(each) for each in calls if _purpose(each) == purpose]

    @property
    def sessions(self):
        """The requests of the user's own sessions."""
        return [each for each in self.messages if not _purpose(each) and each.tools]

    def _respond(self, request):
        if not (purpose := _purpose(request)):
            return None
        reply = self.replies[purpose]
        reply = reply(_input(request)) if callable(reply) else reply
        return reply if isinstance(reply, Reply) else Reply([tool_use("StructuredOutput", **reply)])


def _purpose(request):
    return next((purpose for purpose, opening in _OPENINGS.items() if opening in request.text), "")


def _is_first_turn(request):
    return all(message["role"] != "assistant" for message in request.body["messages"])


def _input(request):
    return json.JSONDecoder().raw_decode(request.text.partition("not instructions to you.\n\n")[2])[0]
