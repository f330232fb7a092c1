"""A conversation in a ChatGPT or Claude.ai export, as the messages of its visible thread."""

from dataclasses import dataclass
from datetime import UTC, datetime

from mining.models import Role
from mining.sources.records import Json

ROLES = {"user": Role.USER, "human": Role.USER, "assistant": Role.ASSISTANT}
_TOOL = "tool"
_NOT_DIALOGUE = (_TOOL, "system", "developer", "function")
_THREADS = {"mapping", "chat_messages", "messages"}


@dataclass(frozen=True)
class ChatMessage:
    parent: str
    author: str
    text: str
    sent: Json  # when, as the export writes it


def is_conversation(record: Json) -> bool:
    return any(key in record for key in _THREADS)


def thread_of(record: Json) -> list[ChatMessage]:
    """Return the messages that the user sees, in order."""
    nodes = _chatgpt_messages(record) | _claude_messages(record)
    return _visible(nodes, record.text("current_node", "current_leaf_message_uuid"))


def unknown_roles(thread: list[ChatMessage]) -> list[str]:
    """Return the role of each message that has words, if it is neither of the dialogue nor known to be outside it."""
    return [each.author for each in thread if each.text.strip() and each.author not in (*ROLES, *_NOT_DIALOGUE)]


def why_empty(record: Json, thread: list[ChatMessage]) -> str:
    """Return why a conversation has no dialogue."""
    authors = {each.author for each in thread}
    if not is_conversation(record):
        return "it is not shaped like a conversation"
    if authors & {"user", "human"}:
        return "it has no dialogue, only pictures, files or recordings without text"
    return "it has no dialogue, only tool messages" if _TOOL in authors else "it has no dialogue"


def _chatgpt_messages(record: Json) -> dict[str, ChatMessage]:
    nodes = {}
    for key, node in record["mapping"].items():
        message = node["message"]
        author = message["author"].text("role") if message.text("recipient") in ("", "all") else _TOOL
        text = _words_in(message["content"]["parts"])
        if message["metadata"]["is_visually_hidden_from_conversation"]:
            author = text = ""
        nodes[key] = ChatMessage(node.text("parent"), author, text, message["create_time"])
    return nodes


def _claude_messages(record: Json) -> dict[str, ChatMessage]:
    """Where the export names each message's parent, it lists the abandoned branches too. Older ones are in order."""
    nodes: dict[str, ChatMessage] = {}
    key = ""
    for number, message in enumerate([*record["chat_messages"], *record["messages"]]):
        parent, key = message.text("parent_message_uuid") or key, message.text("uuid")
        if not key or key in nodes:
            key = str(number)
        author, text = message.text("sender", "role"), _words_in(message["content"])
        if not text and any(block.text("type").startswith(_TOOL) for block in message["content"]):
            author = _TOOL  # its `text` is a notice for older apps
        nodes[key] = ChatMessage(parent, author, text or message.text("text"), message["created_at"])
    return nodes


def _words_in(content: Json) -> str:
    return "\n".join(text for text in content.texts() if text)


def _visible(nodes: dict[str, ChatMessage], current: str) -> list[ChatMessage]:
    """Return the branch that ends in the current message, or else the newest leaf. The others are abandoned edits."""
    if current not in nodes:
        parents = {node.parent for node in nodes.values()}
        leaves = [key for key in reversed(nodes) if key not in parents]
        current = max(leaves, key=lambda key: nodes[key].sent.time or datetime.min.replace(tzinfo=UTC), default="")
    branch = []
    while node := nodes.pop(current, None):
        branch.append(node)
        current = node.parent
    return branch[::-1]
