"""The records of a Claude Code transcript, and whose words they hold.

Claude Code files much under `user` that the user never typed: tool results, notifications, an editor's selection.
"""

import re
from collections.abc import Iterable
from functools import cache
from typing import Annotated

from pydantic import AliasPath, BeforeValidator, Field

from mining.models import Role, TurnKind
from mining.sources import authors
from mining.sources.records import Block, Blocks, CamelCaseRecord, JsonRecord, Timestamp, blocks_in
from mining.sources.turns import Speech

_PLAN = "Implement the following plan:"
_AFTER_PLAN = "\n\nIf you need specific details from before"
_PLAN_FEEDBACK = "\n\nUser feedback on this plan:"
_REASON = re.compile(r"(?is)(?:The user|The tool use|Permission)[^\n]{0,400}?the user said:\s*(.*?)(?:\n\nNote: |\Z)")


def texts_of(blocks: Iterable[Block]) -> list[str]:
    """Return the text of the blocks of the type "text". Any other type might not be what was said."""
    return [block.text for block in blocks if block.type == "text"]


Texts = Annotated[tuple[str, ...], BeforeValidator(lambda content: texts_of(blocks_in(content)))]


class ToolArguments(JsonRecord):
    """What a call is about. What it writes into a file is never read."""

    plan: str = ""
    command: str = ""
    file_path: str = ""
    notebook_path: str = ""
    url: str = ""
    pattern: str = ""
    query: str = ""
    description: str = ""

    @property
    def path(self) -> str:
        return self.file_path or self.notebook_path

    @property
    def subject(self) -> str:
        return next(filter(None, [self.command, self.path, self.url, self.pattern, self.query, self.description]), "")


class ClaudeBlock(Block):
    # Of a call:
    id: str = ""
    name: str = ""
    input: ToolArguments = ToolArguments()
    # Of a result:
    tool_use_id: str = ""
    is_error: bool = False
    content: Texts = ()

    @property
    def output(self) -> str:
        return "\n".join(self.content)


class ClaudeMessage(JsonRecord):
    model: str = ""
    content: Blocks[ClaudeBlock] = ()

    def blocks(self, type: str) -> list[ClaudeBlock]:
        return [block for block in self.content if block.type == type]


class Remark(JsonRecord):
    notes: str = ""


class ToolOutcome(CamelCaseRecord):
    """What Claude Code keeps of a tool's result, beside the text that the model is given."""

    status: str = "completed"
    content: Texts = ()
    plan: str = ""
    interrupted: bool = False
    background_task_id: str = ""
    matches: object = None  # of a search for tools, which Claude Code follows with a text of its own
    answers: dict[str, Texts] = Field(default_factory=dict)  # both by question
    annotations: dict[str, Remark] = Field(default_factory=dict)

    def answers_given(self) -> list[Speech]:
        """Return the user's answers in a dialog of questions."""
        speeches = []
        for question, chosen in self.answers.items():
            remark = self.annotations.get(question, Remark()).notes
            speeches.append(Speech(Role.USER, f"{', '.join(chosen)}\n{remark}".strip(), TurnKind.ANSWER, question))
        return speeches

    def report(self, output: str) -> str:
        """Return a subagent's report. One in the background reports later, in a notification."""
        text = "\n".join(self.content) or output
        if self.status != "completed" or text.startswith("Async agent launched"):
            return ""
        return re.split(r"(?m)^(?:agentId: |<usage>)", text)[0].strip()


class Sender(JsonRecord):
    kind: object = None

    @property
    def is_human(self) -> bool:
        return self.kind in (None, "human")


class Attachment(CamelCaseRecord):
    type: str = ""
    content: Texts = ()
    prompt: Texts = ()
    command_mode: str = ""
    is_meta: bool = False
    origin: Sender = Sender()


class PermissionDecision(JsonRecord):
    decision: str = ""


class TurnPosition(CamelCaseRecord):
    prompt_index: int = 0


class ForkedFrom(CamelCaseRecord):
    session_id: str = ""


class ClaudeRecord(CamelCaseRecord):
    """One line of a transcript."""

    type: str = ""
    uuid: str = ""
    parent_uuid: str = ""
    timestamp: Timestamp = None
    cwd: str = ""
    git_branch: str = ""
    session_id: str = ""
    copied_session_id: str = Field(default="", validation_alias=AliasPath("session_id"))
    forked_from: ForkedFrom = ForkedFrom()
    turn_position: TurnPosition = TurnPosition()
    is_sidechain: bool = False
    is_meta: bool = False
    is_compact_summary: bool = False
    is_api_error_message: bool = False
    origin: Sender = Sender()
    entrypoint: str = ""
    prompt_source: str = ""
    turn_origin: str = ""
    scheduled_prompt: str = Field(default="", validation_alias=AliasPath("prompt"))
    message: ClaudeMessage = ClaudeMessage()
    attachment: Attachment = Attachment()
    # Of a tool's result:
    tool_use_result: ToolOutcome = Field(default_factory=cache(ToolOutcome))  # one for all: it is frozen
    tool_denial_kind: str = ""
    permission_decision: PermissionDecision = PermissionDecision()
    user_feedback: str = ""
    # Of the queue of messages typed while Claude works:
    operation: str = ""
    content: Texts = ()
    # Of the session as a whole:
    custom_title: str = ""
    ai_title: str = ""
    pr_url: str = ""

    @property
    def is_injected(self) -> bool:
        """Return whether Claude Code itself wrote this message."""
        return self.is_meta or self.is_compact_summary or self.is_api_error_message

    @property
    def is_marked_as_program(self) -> bool:
        """Return whether the record itself says that no person wrote its text."""
        if self.prompt_source == "system" or self.tool_use_result.has("matches"):
            return True
        if self.origin.has("kind"):
            return not self.origin.is_human
        return self.turn_origin not in ("", "human", "sdk")

    @property
    def was_denied(self) -> bool:
        return bool(self.tool_denial_kind) or self.permission_decision.decision == "reject"

    def reason_for_refusing(self, result: ClaudeBlock) -> str:
        """Return what the user typed on refusing a call, if they did."""
        if self.tool_denial_kind not in ("", "user-rejected"):
            return ""
        if self.user_feedback:
            return self.user_feedback
        # Older files have the reason only in the result's text. If the tool is known to have run, that text is its own.
        has_run = self.has("permission_decision") and not self.was_denied
        if result.is_error and not has_run and (found := _REASON.match(result.output)):
            return found[1].partition("<system-reminder>")[0].strip()
        return ""


def prompt_speeches(
    texts: Iterable[str], *, marked_as_program: bool = False, only_queued: bool = False
) -> list[Speech]:
    """Sort the texts of a prompt into the user's words, slash commands and other agents' reports."""
    typed, others = [], []
    for text in map(str.strip, texts):
        if text.startswith("<task-notification") and "</task-notification>" in text:
            others.append(Speech(Role.ASSISTANT, _inside("result", text), TurnKind.REPORT, _inside("summary", text)))
        elif text.startswith("<command-") and (name := _inside("command-name", text)):
            arguments = _inside("command-args", text)
            is_for_claude = text.startswith("<command-message>")  # `/exit` and the like start with their name
            if not marked_as_program and (arguments or is_for_claude):
                others.append(authors.slash_command(name, arguments))
        else:
            for speech in authors.speeches_in(text, marked_as_program=marked_as_program, only_queued=only_queued):
                if speech.role == Role.USER:
                    typed.append(speech.text)
                else:
                    others.append(speech)
    return _typed("\n".join(typed)) + others


def _typed(text: str) -> list[Speech]:
    """Return the user's words, apart from an approved plan, which comes back as a new session's first prompt."""
    if not text.lstrip().startswith(_PLAN):
        return [Speech(Role.USER, text)]
    plan, _, feedback = text.lstrip().removeprefix(_PLAN).partition(_PLAN_FEEDBACK)
    return [
        Speech(Role.ASSISTANT, plan.partition(_AFTER_PLAN)[0].strip(), TurnKind.PLAN, "approved"),
        Speech(Role.USER, feedback.strip()),
    ]


def _inside(tag: str, text: str) -> str:
    return text.partition(f"<{tag}>")[2].rpartition(f"</{tag}>")[0].strip()
