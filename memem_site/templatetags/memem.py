"""The filters and tags of the admin's templates."""

import re
from functools import lru_cache

from django import template
from django.urls import reverse
from django.utils.html import escape
from django.utils.safestring import SafeString
from markdown_it import MarkdownIt

from memories.models import Memory, Revision
from memories.search import bans
from memories.vault import screening
from mining.trials import replay

register = template.Library()

# This preset escapes HTML and refuses javascript: links. An image would be a request to someone's server.
_markdown = MarkdownIt("js-default").disable("image")


@register.filter
def markdown(text: str) -> SafeString:
    return SafeString(_markdown.render(text))


@register.filter
def with_code(message: object) -> SafeString:
    """Show a message's `commands` as code, and all the rest as the text that it is."""
    return SafeString(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", escape(message)))


@register.filter
def page_of(memory: Memory) -> str:
    return reverse("admin:memories_memory_change", args=[memory.key])


@register.filter
def as_scanned(memory: Memory) -> str:
    """Rendered, Markdown can hide the very words to be judged."""
    return screening.as_scanned(memory.as_note())


@register.filter
def memory_of(id: str) -> Memory | None:
    return Memory.objects.filter(id=id).first()


@register.inclusion_tag("memem/parts/trial.html")
def trial_of(memory: Memory, frame: str = "") -> dict[str, object]:
    """`frame` is the class of the section that it is shown in."""
    if not bans.is_checkable(memory.as_note()):
        return {}
    sessions = tuple((each.id, each.read_to) for each in replay.past_sessions(memory.project_id))
    return {"trial": _trial(memory, memory.file_hash, Revision.current(), sessions), "frame": frame}


@lru_cache(maxsize=32)
def _trial(memory: Memory, file_hash: str, revision: int, sessions: tuple[tuple[str, int], ...]) -> replay.Trial:
    """Try the rule. That reads transcripts for seconds, so it is done again only for other notes or sessions."""
    return replay.try_rules([memory.as_note()])[0]
