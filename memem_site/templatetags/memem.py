"""The filters and tags of the admin's templates."""

import re

from django import template
from django.urls import reverse
from django.utils.html import escape
from django.utils.safestring import SafeString
from markdown_it import MarkdownIt

from memories.models import Memory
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
    rule = memory.as_note()
    return {"trial": replay.try_rules([rule])[0] if bans.is_checkable(rule) else None, "frame": frame}
