"""A conversation in a ChatGPT or Claude.ai export, as the turns of its visible thread."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

from pydantic import AliasChoices, AliasPath, Field

from mining.models import Role
from mining.sources.error_lines import cut_paste
from mining.sources.records import Block, Blocks, JsonRecord, Timestamp, digest, parse_time, text_of
from mining.sources.turns import Turn

_ROLES = {"user": Role.USER, "human": Role.USER, "assistant": Role.ASSISTANT}
_WORDS = ("text", "voice_note", "audio_transcription")  # the kinds of block that hold what was said
_TOOL_BLOCKS = ("tool_use", "tool_result")
_TOOL = "tool"


@dataclass(frozen=True)
class Chat:
    id: str
    title: str
    turns: list[Turn]

    @property
    def text(self) -> str:
        """Return as much of it as mining would send."""
        return "".join(cut_paste(turn.text) if turn.role == Role.USER else turn.text for turn in self.turns)


@dataclass(frozen=True)
class ChatMessage:
    author: str
    text: str
    time: Timestamp


class ChatBlock(Block):
    type: str = Field(default="text", validation_alias=AliasChoices("content_type", "type"))


class ChatGptNode(JsonRecord):
    parent: str = ""
    author: str = Field(default="", validation_alias=AliasPath("message", "author", "role"))
    recipient: str = Field(default="all", validation_alias=AliasPath("message", "recipient"))
    parts: Blocks[ChatBlock] = Field(default=(), validation_alias=AliasPath("message", "content", "parts"))
    time: Timestamp = Field(default=None, validation_alias=AliasPath("message", "create_time"))
    is_hidden: bool = Field(
        default=False, validation_alias=AliasPath("message", "metadata", "is_visually_hidden_from_conversation")
    )

    def message(self) -> ChatMessage:
        return ChatMessage(self.author if self.recipient == "all" else _TOOL, _words_in(self.parts), self.time)


class ClaudeAiMessage(JsonRecord):
    uuid: str = ""
    parent: str = Field(default="", validation_alias="parent_message_uuid")
    sender: str = ""
    role: str = ""
    content: Blocks[ChatBlock] = ()
    text: str = ""
    time: Timestamp = Field(default=None, validation_alias="created_at")

    def message(self) -> ChatMessage:
        words = _words_in(self.content)
        if not words and any(block.type in _TOOL_BLOCKS for block in self.content):
            return ChatMessage(_TOOL, "", self.time)  # its `text` is a notice for older apps
        return ChatMessage(self.sender or self.role, words or self.text, self.time)


class ExportedChat(JsonRecord):
    uuid: object = None
    conversation_id: object = None
    id: object = None
    title: str = Field(default="", validation_alias=AliasChoices("title", "name"))
    started: Timestamp = Field(default=None, validation_alias=AliasChoices("create_time", "created_at"))
    current: str = Field(default="", validation_alias=AliasChoices("current_node", "current_leaf_message_uuid"))
    mapping: dict[str, ChatGptNode] | None = None
    messages: list[ClaudeAiMessage] | None = Field(
        default=None, validation_alias=AliasChoices("chat_messages", "messages")
    )

    def thread(self) -> list[ChatMessage]:
        """Return the messages that the user sees, or raise ValueError if this is no conversation."""
        if self.mapping is not None:
            nodes = _visible(self.mapping, self.current)
            return [node.message() for node in nodes if node.author and not node.is_hidden]
        if self.messages is None:
            raise ValueError("it is not shaped like a conversation")
        listed = self.messages
        by_id = {each.uuid: each for each in listed}
        # Where the export names each message's parent, it lists the abandoned branches too.
        if len(by_id) == len(listed) and all(each.parent for each in listed[1:]):
            listed = _visible(by_id, self.current)
        return [each.message() for each in listed]


Node = TypeVar("Node", ChatGptNode, ClaudeAiMessage)


def is_chat(value: object) -> bool:
    return isinstance(value, dict) and not value.keys().isdisjoint({"mapping", "chat_messages", "messages"})


def parse(value: object) -> Chat:
    """Read one conversation of an export. Raises ValueError, with the reason, if it has no dialogue."""
    exported = ExportedChat.model_validate(value)
    thread = exported.thread()
    spoken = [each for each in thread if each.author in _ROLES and each.text.strip()]
    if not spoken:
        raise ValueError(_why_empty(thread))
    opening = [(thread[0].author, thread[0].text, thread[0].time)]
    name = exported.uuid or exported.conversation_id or exported.id or (exported.title, opening)
    id = hashlib.sha256(repr(name).encode()).hexdigest()[:32]
    turns = []
    for number, each in enumerate(spoken, 1):
        said_at = parse_time(each.time) or parse_time(exported.started)
        turns.append(Turn(_ROLES[each.author], each.text, f"{id}@{number}:{digest(each.text)}", number, said_at))
    return Chat(id, exported.title, turns)


def _why_empty(thread: list[ChatMessage]) -> str:
    authors = {each.author for each in thread}
    if authors & {"user", "human"}:
        return "it has no dialogue, only pictures, files or recordings without text"
    if _TOOL in authors:
        return "it has no dialogue, only tool messages"
    return "it has no dialogue"


def _visible(nodes: dict[str, Node], current: str) -> list[Node]:
    """Return the branch that ends in the current message, or else the newest leaf. The others are abandoned edits."""
    if current not in nodes:
        parents = {node.parent for node in nodes.values()}
        leaves = [key for key in nodes if key not in parents]
        current = max(reversed(leaves), key=lambda key: _seconds(nodes[key].time), default="")
    branch: dict[str, Node] = {}
    while current in nodes and current not in branch:
        branch[current] = nodes[current]
        current = nodes[current].parent
    return list(reversed(branch.values()))


def _seconds(time: Timestamp) -> float:
    moment = parse_time(time)
    return moment.timestamp() if moment else 0


def _words_in(blocks: Iterable[ChatBlock]) -> str:
    return text_of(block for block in blocks if block.type in _WORDS)
