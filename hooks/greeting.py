"""What the user hears from memem at the start of a session: the welcome, once, and after that the banner."""

from contextlib import suppress

from django.conf import settings
from django.template.defaultfilters import pluralize

from hooks import first_report
from hooks.client.connection import TROUBLE
from memories import queries
from memories.exchange import imports
from memories.models import Memory
from memories.system import state
from memories.vault import vault_files
from mining import health
from mining.environment import claude_dir
from mining.llm import choice
from mining.llm.route import Route
from mining.models import State
from mining.sessions import discovery
from recall import briefing


def welcome(route: Route | None = None) -> str:
    """Return the welcome, as text for the model, to the first caller only."""
    mark = state.path(".welcomed")
    if health.unreadable_files():  # the banner must say so
        return ""
    # The mirror is also empty for a moment while a full vault is first read.
    if mark.exists() or Memory.objects.exists() or not vault_files.is_available() or vault_files.scan():
        return ""
    try:
        mark.touch(mode=0o600, exist_ok=False)
    except FileExistsError:
        return ""
    discovery.scan()
    backend = choice.backend_for(route)
    model = (backend.model if backend else settings.MEMEM.model).replace("haiku", "Haiku")
    points = [
        "memem is on, and has no memories yet.",
        f"It mines new sessions for lasting lessons with {model}, under a daily cap of {settings.MEMEM.daily_calls} "
        f"calls, and keeps them as Markdown in {vault_files.root()}.",
        "`/memem pause` (or `memem mine --pause`) pauses it.",
    ]
    if earlier := health.session_counts()[State.HISTORY]:
        first_report.promise()
        points.append(f"Earlier sessions on this machine: {earlier:,}. /memem-mine-history mines them, if they agree.")
    if found := imports.find_importable(claude_dir()):
        places = "; ".join(f"{each.kind} in {each.path}" for each in found[:3])
        points.append(f"It can import what they already have, if they ask (memory_import): {places}.")
    lead = "The user has just installed memem. Begin your next reply with a short welcome, in their language:"
    return "\n- ".join([lead, *points])


def banner(route: Route | None = None) -> str:
    count = Memory.objects.active().count()
    parts = [
        f"{count:,} memor{pluralize(count, 'y,ies')}",
        f"miner {_miner_state(route)}",
        f"assembly {briefing.assembly_state(route)}",
    ]
    if waiting := queries.awaiting_review():
        parts.append(f"{waiting:,} await{pluralize(waiting, 's,')} review")
    if not vault_files.is_available():
        parts.append("vault unavailable")
    with suppress(FileNotFoundError):
        parts.append(f"earlier, {state.path(TROUBLE).read_text('utf-8', 'replace')[:120]}")
        state.path(TROUBLE).unlink()
    return f"[memem] {' · '.join(parts)}"


def _miner_state(route: Route | None) -> str:
    if causes := [each.brief or f"{each.name} cannot be read" for each in health.unreadable_files()]:
        return f"stopped ({', '.join(causes[:3])}; run `memem doctor`)"
    return health.miner_health(route).state
