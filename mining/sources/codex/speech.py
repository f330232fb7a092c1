"""Telling the user's words, in Codex's messages, from what Codex and its editors put around them."""

import json
import re

from mining.models import Role, TurnKind
from mining.sources.records import Record, blocks_in, object_at, string_at
from mining.sources.turns import Speech

_EDITOR_CONTEXT = re.compile(r"(?s)\A\s*#.*\n## My request for Codex:")
_ANSWERS = re.compile(r"(?s)\s*<send_user_message_question_reply>(.*)</send_user_message_question_reply>\s*")
_APPROVED_PLAN = re.compile(r"PLEASE IMPLEMENT THIS PLAN:|A previous agent produced the plan below[^\n]*")
_MACHINE_TEXT = (
    *("<environment_context>", "<user_instructions>", "# AGENTS.md instructions", "<turn_aborted>", "<hook_prompt"),
    *("<user_shell_command>", "<subagent_notification>", "Generate a file named AGENTS.md that serves as"),
)
_REPORT = re.compile(r"(?s)Message Type: FINAL_ANSWER\n.*?Sender: ([^\n]*)\nPayload:\n(.*)")


def in_prompt(text: str) -> list[Speech]:
    text = _EDITOR_CONTEXT.sub("", text).strip()
    if text.startswith(_MACHINE_TEXT):
        return []
    if plan := _APPROVED_PLAN.match(text):
        return [Speech(Role.ASSISTANT, text[plan.end() :].strip(), TurnKind.PLAN, "approved")]
    if answers := _ANSWERS.fullmatch(text):
        return [_answer(each, string_at(each, "answer")) for each in blocks_in(decoded(answers[1]))]
    return [Speech(Role.USER, text)]


def in_answers(arguments: Record, output: str) -> list[Speech]:
    """Of a `request_user_input` call: for each question, the options chosen and any note."""
    answers = object_at(object_in(output), "answers")
    speeches = []
    for question in blocks_in(arguments.get("questions")):
        given = text_of(object_at(answers, string_at(question, "id")).get("answers"))
        speeches.append(_answer(question, re.sub(r"(?m)^user_note: ", "", given)))
    return speeches


def in_report(text: str) -> list[Speech]:
    report = _REPORT.match(text)
    return [Speech(Role.ASSISTANT, report[2], TurnKind.REPORT, report[1].rpartition("/")[2])] if report else []


def text_of(content: object) -> str:
    """A block of text has the type "text", "Text" or "input_text", by where it stands."""
    return "\n".join(filter(None, (string_at(block, "text") for block in blocks_in(content))))


def object_in(text: str) -> Record:
    value = decoded(text)
    return value if isinstance(value, dict) else {}


def decoded(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _answer(question: Record, answer: str) -> Speech:
    return Speech(Role.USER, answer, TurnKind.ANSWER, string_at(question, "question"))
