"""The visible thread of a conversation in a ChatGPT or Claude.ai export."""

from dataclasses import dataclass

from mining.models import Role
from mining.sources.records import Record, blocks_in, object_at, parse_time, string_at

_ROLES = {"user": Role.USER, "human": Role.USER, "assistant": Role.ASSISTANT}
_WORDS = ("text", "voice_note", "audio_transcription")  # the kinds of block that hold what was said
_TOOL_BLOCKS = ("tool_use", "tool_result")
_TOOL = "tool"


@dataclass(frozen=True)
class ChatMessage:
    author: str
    text: str
    time: object

    @property
    def role(self) -> str:
        """Empty for a tool or the system."""
        return _ROLES.get(self.author, "")


def thread_of(conversation: object) -> list[ChatMessage]:
    """Raises ValueError if it is not shaped like a conversation."""
    if isinstance(conversation, dict):
        if isinstance(conversation.get("mapping"), dict):
            return _chatgpt(conversation)
        listed = conversation.get("chat_messages") or conversation.get("messages") or []
        if "mapping" not in conversation and isinstance(listed, list):
            return _claude([each for each in listed if isinstance(each, dict)], conversation)
    raise ValueError("it is not shaped like a conversation")


def why_empty(thread: list[ChatMessage]) -> str:
    if any(each.author in ("user", "human") for each in thread):
        return "it has no dialogue, only pictures, files or recordings without text"
    if any(each.author == _TOOL for each in thread):
        return "it has no dialogue, only tool messages"
    return "it has no dialogue"


def _chatgpt(conversation: Record) -> list[ChatMessage]:
    nodes = conversation["mapping"]
    messages = {key: object_at(object_at(nodes, key), "message") for key in nodes}
    parents = {key: string_at(object_at(nodes, key), "parent") for key in nodes}
    times = {key: message.get("create_time") for key, message in messages.items()}
    thread = []
    for key in _visible(parents, times, string_at(conversation, "current_node")):
        message = messages[key]
        if message and not object_at(message, "metadata").get("is_visually_hidden_from_conversation"):
            is_call = message.get("recipient") not in (None, "all")
            author = _TOOL if is_call else string_at(object_at(message, "author"), "role")
            thread.append(ChatMessage(author, _words_in(object_at(message, "content").get("parts")), times[key]))
    return thread


def _claude(messages: list[Record], conversation: Record) -> list[ChatMessage]:
    """Where the export names each message's parent, it lists the abandoned branches too."""
    by_id = {string_at(each, "uuid"): each for each in messages}
    parents = {id: string_at(each, "parent_message_uuid") for id, each in by_id.items()}
    if len(by_id) == len(messages) and all(list(parents.values())[1:]):
        times = {id: each.get("created_at") for id, each in by_id.items()}
        messages = [by_id[id] for id in _visible(parents, times, string_at(conversation, "current_leaf_message_uuid"))]
    return [_claude_message(each) for each in messages]


def _claude_message(message: Record) -> ChatMessage:
    text = _words_in(message.get("content"))
    if not text and any(block.get("type") in _TOOL_BLOCKS for block in blocks_in(message.get("content"))):
        return ChatMessage(_TOOL, "", message.get("created_at"))  # its `text` is a notice for older apps
    author = string_at(message, "sender") or string_at(message, "role")
    return ChatMessage(author, text or string_at(message, "text"), message.get("created_at"))


def _visible(parents: dict[str, str], times: dict[str, object], current: str) -> list[str]:
    """The thread runs from the current message, or else the newest leaf, up. Other branches are abandoned edits."""
    if current not in parents:
        inner = set(parents.values())
        leaves = [key for key in parents if key not in inner]
        current = max(reversed(leaves), key=lambda key: _seconds(times[key]), default="")
    thread: dict[str, None] = {}
    while current in parents and current not in thread:
        thread[current] = None
        current = parents[current]
    return list(reversed(thread))


def _seconds(time: object) -> float:
    moment = parse_time(time)
    return moment.timestamp() if moment else 0


def _words_in(content: object) -> str:
    spoken = [block for block in blocks_in(content) if block.get("content_type", block.get("type", "text")) in _WORDS]
    return "\n".join(filter(None, (string_at(block, "text") for block in spoken)))
