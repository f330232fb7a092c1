"""What the original memem kept beside its notes. Its vault itself opens in place."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from django.utils import timezone

from memories import projects
from memories.models import Memory, Usage
from memories.notes.note import GENERAL
from memories.safety.injection import injection_reason
from memories.safety.redaction import clean
from memories.system import state
from memories.system.files import decode, read_json
from memories.vault import rescan, vault_files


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


def profile_lines(project: str) -> list[str]:
    """Return the bullets of the user's profile and of this project's, which version 2.9 wrote."""
    found: dict[str, list[str]] = {GENERAL: [], project: []}
    for file, text in _profiles():
        if file.stem == "profile_user":
            found[GENERAL] += _bullets(text)
        # The file of a project with a Chinese name is "profile_.md", so the heading counts too.
        elif _slug(project) in (_slug(file.stem.removeprefix("profile_")), _slug(_heading(text))):
            found[project] += _bullets(text)
    return [line for lines in found.values() for line in lines if not injection_reason(line)]


def _usage(id: str, entry: object) -> Usage | None:
    if not (isinstance(entry, dict) and isinstance(count := entry.get("access_count"), int) and count > 0):
        return None
    try:
        last = datetime.fromisoformat(str(entry.get("last_accessed")))
    except ValueError:
        last = timezone.now()
    return Usage(memory_id=id, count=min(count, 10**6), last_used=last.replace(tzinfo=last.tzinfo or UTC))


def _profiles() -> Iterator[tuple[Path, str]]:
    for file in sorted(vault_files.file("profiles").glob("profile_*.md")):
        try:
            yield file, clean(decode(file.read_bytes()))
        except (OSError, ValueError):
            continue


def _heading(text: str) -> str:
    return text.strip().partition("\n")[0].removesuffix("Profile")


def _bullets(text: str) -> list[str]:
    return re.findall(r"(?m)^[-*] +(\S.*)$", text)


def _slug(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())
