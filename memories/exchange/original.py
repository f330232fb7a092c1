"""What the original memem kept beside its notes. Its vault itself opens in place."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal

from django.utils import timezone
from pydantic import BaseModel, Field, ValidationError

from memories import projects
from memories.curation.instruction_files import text_of
from memories.models import Memory, Usage
from memories.safety.injection import injection_reason
from memories.safety.redaction import clean
from memories.system import state
from memories.system.files import read_json
from memories.vault import rescan, vault_files


class _Use(BaseModel):
    access_count: int = Field(gt=0, lt=2**31)
    last_accessed: datetime | Literal[""] | None = None


def adopt_state() -> None:
    """Take over use counts and project aliases. What memem has recorded itself since then wins."""
    aliases = read_json(state.path("project_aliases.json"))
    if aliases := {alias: name for alias, name in aliases.items() if isinstance(name, str) and name != alias}:
        projects.add_aliases(aliases)
        rescan.follow_aliases()
    if telemetry := read_json(state.path("telemetry.json")):
        uses = []
        for id in Memory.objects.values_list("id", flat=True):
            with suppress(ValidationError):
                use = _Use.model_validate(telemetry.get(id[:8]))
                last = (use.last_accessed or timezone.now()).astimezone(UTC)
                uses.append(Usage(memory_id=id, count=use.access_count, last_used=last))
        Usage.objects.bulk_create(uses, ignore_conflicts=True)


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
