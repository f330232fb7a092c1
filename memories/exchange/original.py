"""What the original memem kept beside its notes. Its vault itself opens in place."""

import re
from datetime import UTC, datetime

from django.utils import timezone

from memories import projects
from memories.curation.instruction_files import text_of
from memories.models import Memory, Usage
from memories.safety.injection import injection_reason
from memories.safety.redaction import clean
from memories.system import state
from memories.system.files import read_json
from memories.vault import rescan, vault_files

_MOST_USES = 10**6


def adopt_state() -> None:
    """Take over use counts and project aliases. What memem has recorded itself since then wins."""
    aliases = read_json(state.path("project_aliases.json"))
    if aliases := {alias: name for alias, name in aliases.items() if isinstance(name, str) and name != alias}:
        projects.add_aliases(aliases)
        rescan.follow_aliases()
    if telemetry := read_json(state.path("telemetry.json")):
        ids = Memory.objects.values_list("id", flat=True)
        uses = [use for id in ids if (use := _usage(id, telemetry.get(id[:8])))]
        Usage.objects.bulk_create(uses, ignore_conflicts=True)


def _usage(id: str, entry: object) -> Usage | None:
    """Read a note's entry in telemetry.json. A count is kept even if its date cannot be read."""
    if not isinstance(entry, dict) or not isinstance(count := entry.get("access_count"), int) or count < 1:
        return None
    try:
        last = datetime.fromisoformat(str(entry.get("last_accessed"))).astimezone(UTC)
    except (ValueError, OverflowError):
        last = timezone.now()
    return Usage(memory_id=id, count=min(count, _MOST_USES), last_used=last)


def profile_lines(project: str) -> list[str]:
    """Return the bullets of the user's profile and then of this project's, which version 2.9 wrote."""
    users = vault_files.file("profiles/profile_user.md")
    texts = [text_of(users)]
    for file in sorted(set(users.parent.glob("profile_*.md")) - {users}):
        text = text_of(file)
        # The file of a project with a Chinese name is "profile_.md", so the heading counts too.
        names = [file.stem.removeprefix("profile_"), text.strip().partition("\n")[0].removesuffix("Profile")]
        if _slug(project) in map(_slug, names):
            texts.append(text)
    bullets = re.findall(r"(?m)^[-*] +(\S.*)$", "\n".join(map(clean, texts)))
    return [line for line in bullets if not injection_reason(line)]


def _slug(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())
