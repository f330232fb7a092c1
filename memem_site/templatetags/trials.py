"""Shows a rule's trial on any page."""

from django import template

from memories.models import Memory
from memories.search import bans
from mining.trials import replay

register = template.Library()


@register.inclusion_tag("memem/parts/trial.html")
def trial_of(memory: Memory, frame: str = "") -> dict[str, object]:
    """`frame` is the class of the section that it is shown in."""
    rule = memory.as_note()
    return {"trial": replay.try_rules([rule])[0] if bans.is_checkable(rule) else None, "frame": frame}
