"""A project's playbook: its active memories by kind, the model's overview, and the user's own text.

The overview also travels in the page as a comment, so that no other machine pays for it again.
"""

import hashlib
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path, PurePosixPath

from django.db.models import QuerySet
from pydantic import BaseModel, ValidationError

from memories import queries
from memories.curation import review
from memories.curation.instruction_files import text_of
from memories.models import Memory, Playbook
from memories.notes.note import Kind
from memories.safety.injection import injection_reason
from memories.safety.redaction import clean
from memories.system.files import decode
from memories.vault import vault_files

BEGIN = "<!-- memem rewrites the text from here to its closing comment. Write your own below that. -->"
END = "<!-- End of memem's text. -->"
MY_NOTES = "## My notes"
MOVED = "<!-- This project has another name now. The page stays, so that git can merge older changes to it. -->\n"
PER_KIND = 40

_EARLIER, _EARLIER_END = "### From the earlier playbook", "<!-- End of the earlier playbook. -->"
_MERGED_IN = re.compile(f"{re.escape(BEGIN)}.*?{re.escape(END)}", re.DOTALL)  # another machine's, kept by a merge
_HEADINGS = {
    Kind.DECISION: "Decisions",
    Kind.CONVENTION: "Conventions",
    Kind.PREFERENCE: "Preferences",
    Kind.PROCEDURE: "Procedures",
    Kind.FIX: "Fixes",
    Kind.ISSUE: "Known issues",
    Kind.FACT: "Facts",
    "": "Other notes",
}

OVERVIEW_COMMENT = re.compile(r"(?m)^<!-- overview (\{.*\}) -->$")


def file_for(project: str) -> Path:
    name = re.sub(r'[\x00-\x1f/\\:*?"<>|#^\[\]]|^\.', "-", project).encode()[:150].decode(errors="ignore")
    if name != project:
        name += "-" + hashlib.sha256(project.encode()).hexdigest()[:6]
    return vault_files.file(f"playbooks/{name}.md")


def read(project: str) -> str:
    """Return the page as it is on disk. Raises ValueError if it is not text."""
    file = file_for(project)
    return decode(file.read_bytes()).replace(MOVED, "") if file.exists() else ""


def around(page: str) -> tuple[str, str]:
    """Return the user's text above and below memem's."""
    above, begin, rest = page.partition(BEGIN)
    _, end, below = rest.partition(END)
    if begin and end:
        return above, _MERGED_IN.sub("", below)
    # A page that we did not write, or whose comments are damaged, is all the user's.
    earlier = page.replace(BEGIN, "").replace(END, "").strip()
    return "", f"\n\n{MY_NOTES}\n" + (f"\n{_EARLIER}\n\n{earlier}\n\n{_EARLIER_END}\n" if earlier else "")


def compose(project: str, page: str) -> str:
    """Return the page with memem's part written afresh, and the user's text as it was."""
    above, below = around(page)
    sections = [f"# {one_line(project)} playbook"]
    current = current_overview(project)
    if current.statements:
        sections.append("## Overview\n\n" + "\n".join(f"- {one_line(each.text)}" for each in current.statements))
    for kind, heading in _HEADINGS.items():
        sections.append(section(heading, Memory.objects.active().filter(kind=kind, project=project), _entry, PER_KIND))
    if current.seen:
        data = current.model_dump_json().replace("<", r"\u003c").replace(">", r"\u003e")  # or a text could end it
        sections.append(f"<!-- overview {data} -->")
    return f"{above}{BEGIN}\n" + "\n\n".join(filter(None, sections)) + f"\n\n{END}{below}"


def section(heading: str, memories: QuerySet[Memory], entry: Callable[[Memory], str], most: int) -> str:
    """List the most important memories, in an order that every machine shares, so that equal notes give equal pages."""
    lines = list(map(entry, memories.order_by("-importance", "-updated", "id")[:most]))
    if len(lines) == most and (more := memories.count() - most):
        lines.append(f"… and {more:,} more")
    return "\n- ".join([f"## {heading}\n", *lines]) if lines else ""


def overview(project: str) -> list[str]:
    """Return the texts of the model's statements that still hold."""
    return [each.text for each in current_overview(project).statements]


def adopt_overview_from_page(project: str) -> list[str]:
    """Take over an overview that came in the page from another machine. Returns the notes that it was written from."""
    adopt_overview(project, text_of(file_for(project)))
    return _stored_overview(project).seen


def own_text(page: str) -> str:
    return "".join(around(page)).replace(MY_NOTES, "").strip()


def summary(project: str) -> str:
    """Return what the playbook adds to its memories, for a briefing. An earlier playbook's text is left out."""
    before, _, rest = own_text(text_of(file_for(project)).replace(MOVED, "")).partition(_EARLIER)
    own = clean(before + rest.partition(_EARLIER_END)[2])
    return "\n".join([*overview(project), "" if injection_reason(own) else own.strip()[:2000]]).strip()


def _entry(memory: Memory) -> str:
    warnings = f"{queries.branch_warning(memory)} {review.dispute_warning(memory, briefly=True)}"
    return f"{link(memory)}: {one_line(memory.content, 400)} {one_line(warnings)}".rstrip()


def link(memory: Memory) -> str:
    return f"[[{PurePosixPath(memory.path).stem}|{re.sub(r'[][|]', ' ', one_line(memory.title, 120))}]]"


def one_line(text: str, longest: int = 1000) -> str:
    """Return the text as one line that cannot start a section of the page, or close memem's."""
    line = " ".join(text[: 2 * longest].split()).replace("<!--", "&lt;!--")
    return line if len(line) <= longest else f"{line[:longest]}…"


class CitedStatement(BaseModel):
    text: str
    sources: dict[str, str]  # the fingerprint of each note that it rests on, by id


class StoredOverview(BaseModel):
    statements: list[CitedStatement] = []
    seen: list[str] = []  # fingerprints of the notes that the model was shown


def current_overview(project: str) -> StoredOverview:
    """Return the overview without the statements whose sources have since been changed or retired."""
    stored = _stored_overview(project)
    ids = {id for each in stored.statements for id in each.sources}
    live = set(Memory.objects.active().filter(project=project, id__in=ids).values_list("id", "fingerprint"))
    statements = [each for each in stored.statements if live.issuperset(each.sources.items())]
    return StoredOverview(statements=statements, seen=stored.seen)


def adopt_overview(project: str, page: str) -> None:
    """Keep whichever overview, ours or one in the page, was written from most of the project's present notes."""
    active = Memory.objects.active().filter(project=project)
    for data in OVERVIEW_COMMENT.findall(page):
        with suppress(ValidationError):
            ours, theirs = _stored_overview(project), StoredOverview.model_validate_json(data)
            seen = theirs.seen[:200]
            # A tie goes by the fingerprints, so that every machine chooses the same.
            best = max(ours.seen, seen, key=lambda each: (active.filter(fingerprint__in=each).count(), each))
            if best != ours.seen:
                # Anyone can edit the page, so it is screened as the model's reply is.
                safe = [each for each in theirs.statements[:10] if each.sources and not injection_reason(each.text)]
                statements = [CitedStatement(text=clean(each.text), sources=each.sources) for each in safe]
                store_overview(project, StoredOverview(statements=statements, seen=seen))


def carry_overview_over(old: str, new: str) -> None:
    """Give a renamed project its overview. A project that was merged into keeps its own."""
    if _stored_overview(old).seen and not _stored_overview(new).seen:
        store_overview(new, _stored_overview(old))


def forget_statements(ids: Collection[str]) -> None:
    """Drop what the model wrote from these notes, since it may repeat their text."""
    for project in Playbook.objects.values_list("project", flat=True):
        overview = _stored_overview(project)
        kept = [each for each in overview.statements if each.sources.keys().isdisjoint(ids)]
        if kept != overview.statements:
            store_overview(project, StoredOverview(statements=kept, seen=overview.seen))


def _stored_overview(project: str) -> StoredOverview:
    row = Playbook.objects.filter(project=project).first()
    return StoredOverview(statements=row.overview, seen=row.refined_from) if row else StoredOverview()


def store_overview(project: str, overview: StoredOverview) -> None:
    statements = [each.model_dump() for each in overview.statements]
    defaults = {"overview": statements, "refined_from": overview.seen, "outdated": True}
    Playbook.objects.update_or_create(project_id=project, defaults=defaults)
