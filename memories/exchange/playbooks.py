"""A project's playbook: its active memories by kind, the model's overview, and the user's own text.

The overview also travels in the page as a comment, so that no other machine pays for it again.
"""

import hashlib
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path, PurePosixPath

from pydantic import BaseModel, ValidationError

from memories import queries
from memories.curation import disputes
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
ORDER = ("-importance", "-updated", "id")  # the same on every machine, so that equal notes give equal pages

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
    if statements := overview(project):
        sections.append("## Overview\n\n" + "\n".join(f"- {one_line(text)}" for text in statements))
    for kind, heading in _HEADINGS.items():
        memories = Memory.objects.active().filter(kind=kind, project=project).order_by(*ORDER)
        lines = [_entry(each) for each in memories[:PER_KIND]]
        if len(lines) == PER_KIND and (more := memories.count() - PER_KIND):
            lines.append(f"- … and {more:,} more")
        if lines:
            sections.append(f"## {heading}\n\n" + "\n".join(lines))
    if comment := _overview_comment(project):
        sections.append(comment)
    return f"{above}{BEGIN}\n" + "\n\n".join(sections) + f"\n\n{END}{below}"


def overview(project: str) -> list[str]:
    """Return the texts of the model's statements that still hold."""
    return [each.text for each in current_overview(project).statements]


def adopt_overview_from_page(project: str) -> list[str]:
    """Take over an overview that came in the page from another machine. Returns the notes that it was written from."""
    with suppress(OSError, ValueError):
        adopt_overview(project, read(project))
    return current_overview(project).seen


def own_text(page: str) -> str:
    return "".join(around(page)).replace(MY_NOTES, "").strip()


def summary(project: str) -> str:
    """Return what the playbook adds to its memories, for a briefing. An earlier playbook's text is left out."""
    try:
        before, _, rest = "".join(around(read(project))).partition(_EARLIER)
        own = clean((before + rest.partition(_EARLIER_END)[2]).replace(MY_NOTES, ""))
    except (OSError, ValueError):
        own = ""
    return "\n".join([*overview(project), "" if injection_reason(own) else own.strip()[:2000]]).strip()


def _entry(memory: Memory) -> str:
    warnings = f"{queries.branch_warning(memory)} {disputes.warning(memory, briefly=True)}"
    return f"- {link(memory)}: {one_line(memory.content, 400)} {one_line(warnings)}".rstrip()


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


def _overview_comment(project: str) -> str:
    overview = current_overview(project)
    if not overview.seen:
        return ""
    data = overview.model_dump_json().replace("<", r"\u003c").replace(">", r"\u003e")  # or a text could end it
    return f"<!-- overview {data} -->"


def adopt_overview(project: str, page: str) -> None:
    """Keep whichever overview, ours or one in the page, was written from most of the project's present notes."""
    ours = _stored_overview(project)
    others = [each for each in _overviews_in(page) if each.seen != ours.seen]
    if not others:
        return
    active = Memory.objects.active().filter(project=project)
    # A tie goes by the fingerprints, so that every machine chooses the same.
    best = max([ours, *others], key=lambda each: (active.filter(fingerprint__in=each.seen).count(), each.seen))
    if best is not ours:
        store_overview(project, best)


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


def _overviews_in(page: str) -> list[StoredOverview]:
    """Return the overviews in a page's comments. Anyone can edit it, so they are screened as the model's reply is."""
    found = []
    for data in OVERVIEW_COMMENT.findall(page):
        try:
            overview = StoredOverview.model_validate_json(data)
        except ValidationError:
            continue
        statements = [each for each in overview.statements if each.sources and not injection_reason(each.text)]
        cleaned = [CitedStatement(text=clean(each.text), sources=each.sources) for each in statements]
        found.append(StoredOverview(statements=cleaned[:10], seen=overview.seen[:200]))
    return found


def _stored_overview(project: str) -> StoredOverview:
    row = Playbook.objects.filter(project=project).first()
    return StoredOverview(statements=row.overview, seen=row.refined_from) if row else StoredOverview()


def store_overview(project: str, overview: StoredOverview) -> None:
    statements = [each.model_dump() for each in overview.statements]
    defaults = {"overview": statements, "refined_from": overview.seen, "outdated": True}
    Playbook.objects.update_or_create(project_id=project, defaults=defaults)
