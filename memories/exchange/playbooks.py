"""The pages that memem keeps in the vault: _index.md, and a playbook for each project.

A playbook has the active memories by kind, the model's overview, and the user's own text.
The overview also travels in the page as a comment, so that no other machine pays for it again.
"""

import hashlib
import logging
import re
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any

from django.db.models import QuerySet
from pydantic import BaseModel, ValidationError

from memories import projects, queries
from memories.curation import review
from memories.curation.instruction_files import text_of
from memories.errors import ConflictError, MememError
from memories.models import Memory, Playbook, Project
from memories.notes.note import Kind
from memories.safety.injection import injection_reason
from memories.safety.redaction import clean
from memories.system import git, state
from memories.system.files import BY_UMASK, decode, stamp_at, write_atomically
from memories.vault import vault_files
from memories.vault.audit import ChangeSet

logger = logging.getLogger(__name__)

INDEX_PER_PROJECT = 500
INDEX_LINES = 2000

has_thread = threading.Event()  # set by the server, whose thread writes what is due

BEGIN = "<!-- memem rewrites the text from here to its closing comment. Write your own below that. -->"
END = "<!-- End of memem's text. -->"
MY_NOTES = "## My notes"
MOVED = "<!-- This project has another name now. The page stays, so that git can merge older changes to it. -->\n"
PER_KIND = 40

_EARLIER, _EARLIER_END = "### From the earlier playbook", "<!-- End of the earlier playbook. -->"
_MERGED_IN = re.compile(f"{re.escape(BEGIN)}.*?{re.escape(END)}", re.DOTALL)  # another machine's, kept by a merge
# The columns that an entry needs. Decoding all the others was most of the time that a page took.
_SHOWN = ("id", "path", "title", "content", "project", "only_on_branch", "contradicts", "needs_review")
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


def _around(page: str) -> tuple[str, str]:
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
    above, below = _around(page)
    sections = [f"# {_one_line(project)} playbook"]
    current = current_overview(project)
    if current.statements:
        sections.append("## Overview\n\n" + "\n".join(f"- {_one_line(each.text)}" for each in current.statements))
    memories = Memory.objects.active().filter(project=project).only(*_SHOWN)
    for kind, heading in _HEADINGS.items():
        sections.append(_section(heading, memories.filter(kind=kind), _entry, PER_KIND))
    if current.seen:
        data = current.model_dump_json().replace("<", r"\u003c").replace(">", r"\u003e")  # or a text could end it
        sections.append(f"<!-- overview {data} -->")
    return f"{above}{BEGIN}\n" + "\n\n".join(filter(None, sections)) + f"\n\n{END}{below}"


def _section(heading: str, memories: QuerySet[Memory], entry: Callable[[Memory], str], most: int) -> str:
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
    return "".join(_around(page)).replace(MY_NOTES, "").strip()


def summary(project: str) -> str:
    """Return what the playbook adds to its memories, for a briefing. An earlier playbook's text is left out."""
    before, _, rest = own_text(text_of(file_for(project)).replace(MOVED, "")).partition(_EARLIER)
    own = clean(before + rest.partition(_EARLIER_END)[2])
    return "\n".join([*overview(project), "" if injection_reason(own) else own.strip()[:2000]]).strip()


def _entry(memory: Memory) -> str:
    warnings = f"{queries.branch_warning(memory)} {review.dispute_warning(memory, briefly=True)}"
    return f"{_link(memory)}: {_one_line(memory.content, 400)} {_one_line(warnings)}".rstrip()


def _link(memory: Memory) -> str:
    return f"[[{PurePosixPath(memory.path).stem}|{re.sub(r'[][|]', ' ', _one_line(memory.title, 120))}]]"


def _one_line(text: str, longest: int = 1000) -> str:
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


def follow(changes: ChangeSet, **signal: Any) -> None:
    """Rewrite the pages after a change. One that only lacks a new note can wait for the server's thread."""
    if changes.retracted or not has_thread.is_set():
        refresh()


def refresh() -> None:
    """Rewrite the pages whose memories changed, or that a merge did. A page that cannot be written stays due."""
    # A changed page would stop a rebase halfway.
    if not vault_files.is_available() or not _outdated_playbooks() or git.is_rebasing(vault_files.root()):
        return
    with state.lock("vault"):
        stamps = {}
        for project in _outdated_playbooks():
            with _logging_failure(f"The playbook of {project}"):
                _rewrite(project)
                stamps[project] = stamp_at(file_for(project))
        with _logging_failure("_index.md"):
            _write_page(vault_files.file("_index.md"), _index())
            for project, stamp in stamps.items():
                Playbook.objects.filter(project=project).update(outdated=False, stamp=stamp)


def _outdated_playbooks() -> list[str]:
    """Return the projects whose memories changed since their page was written, or whose page did."""
    rows = Playbook.objects.values_list("project", "outdated", "stamp")
    return [project for project, outdated, stamp in rows if outdated or stamp != stamp_at(file_for(project))]


def _rewrite(project: str) -> None:
    if projects.canonical(project) != project:
        move_playbook(project, projects.canonical(project))
        return
    page = read(project)

    def check_unchanged() -> None:
        if read(project) != page:
            raise ConflictError("it is being edited")

    if page or Memory.objects.active().filter(project=project).exists():
        adopt_overview(project, page)
        if (text := compose(project, page)) != page:
            _write_page(file_for(project), text, check_unchanged)


@contextmanager
def _logging_failure(page: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, MememError) as error:
        logger.warning("%s cannot be rewritten: %s", page, error)


@contextmanager
def _editing_playbooks() -> Iterator[None]:
    with state.lock("vault"), vault_files.writing():
        try:
            yield
        except ValueError as error:
            raise MememError(f"The playbooks were left as they are: {error}") from None


@_editing_playbooks()
def move_playbook(old: str, new: str) -> None:
    """Carry the overview and the user's own text over to the playbook of a project's new name."""
    source, target = file_for(old), file_for(new)
    Project.objects.register([new])
    if _stored_overview(old).seen and not _stored_overview(new).seen:  # a project that was merged into keeps its own
        store_overview(new, _stored_overview(old))
    if not read(old):
        return
    if not read(new) or source.samefile(target):  # on a Mac, names that differ in case are one file
        source.rename(target)
    _add_own_text(new, own_text_of(old))
    if source.name.casefold() != target.name.casefold() and git.repository_at(vault_files.root()):
        _write_page(source, MOVED)
    elif source.exists() and not source.samefile(target):
        source.unlink()


@_editing_playbooks()
def take_in(project: str, page: str) -> None:
    """Keep the user's own text, and the overview, of a playbook from another vault."""
    adopt_overview(project, page)
    _add_own_text(project, own_text(page))


@_editing_playbooks()
def own_text_of(project: str) -> str:
    """Return what the user wrote in a project's playbook."""
    return own_text(read(project))


def mark_of(text: str) -> tuple[int, str]:
    """Return a length and a digest, by which a text can be found again without being stored."""
    return len(text), hashlib.sha256(text.encode(errors="replace")).hexdigest()


@_editing_playbooks()
def give_own_text_back(old: str, new: str, mark: tuple[int, str]) -> None:
    """Return to the old project's playbook the text that a merge added to the new one's, unless it was edited there."""
    text = own_text_of(new)
    for line in re.finditer(r"(?m)^\S", text):
        own = text[line.start() : line.start() + mark[0]]
        if own and mark_of(own) == mark:
            _write_page(file_for(old), f"{compose(old, '')}\n{own}\n")
            _write_page(file_for(new), read(new).removesuffix(f"\n{own}\n"))
            return


def _add_own_text(project: str, own: str) -> None:
    page = compose(project, read(project))
    _write_page(file_for(project), page if own in own_text(page) else f"{page}\n{own}\n")


def _write_page(file: Path, text: str, check: Callable[[], None] | None = None) -> None:
    """Write a page unless it would not change, so that a sync client has nothing needless to send."""
    present = file.read_bytes() if file.exists() else b""
    if b"\r\n" in present:
        text = text.replace("\n", "\r\n")
    if text.encode() != present:
        file.parent.mkdir(exist_ok=True)
        write_atomically(file, text.encode(), check=check, mode=BY_UMASK)


def _index() -> str:
    counts = queries.active_by_project()
    most = max(10, min(INDEX_PER_PROJECT, INDEX_LINES // max(len(counts), 1)))
    sections = [f"# memem index\n\n{sum(counts.values()):,} active memories. memem rewrites this page."]
    for project, count in counts.items():
        memories = Memory.objects.active().filter(project=project).only("path", "title")
        sections.append(_section(f"{_one_line(project)} ({count:,})", memories, _link, most))
    return "\n\n".join(sections) + "\n"
