"""A project's playbook: its active memories by kind, the model's overview, and the user's own text."""

import hashlib
import re
from contextlib import suppress
from pathlib import Path, PurePosixPath

from memories import branches
from memories.generated import overviews
from memories.models import Memory
from memories.note import Kind
from memories.safety.injection import steering
from memories.safety.redaction import clean
from memories.storage import vault
from memories.system.files import decode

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
    Kind.FIX: "Fixes",
    Kind.ISSUE: "Known issues",
    Kind.FACT: "Facts",
    "": "Other notes",
}


def file_for(project: str) -> Path:
    name = re.sub(r'[\x00-\x1f/\\:*?"<>|#^\[\]]|^\.', "-", project).encode()[:150].decode(errors="ignore")
    if name != project:
        name += "-" + hashlib.sha256(project.encode()).hexdigest()[:6]
    return vault.file(f"playbooks/{name}.md")


def read(project: str) -> str:
    """The page as it is on disk. Raises ValueError if it is not text."""
    file = file_for(project)
    return decode(file.read_bytes()).replace(MOVED, "") if file.exists() else ""


def around(page: str) -> tuple[str, str]:
    """The user's text above and below ours."""
    above, begin, rest = page.partition(BEGIN)
    _, end, below = rest.partition(END)
    if begin and end:
        return above, _MERGED_IN.sub("", below)
    # A page that we did not write, or whose comments are damaged, is all the user's.
    earlier = page.replace(BEGIN, "").replace(END, "").strip()
    return "", f"\n\n{MY_NOTES}\n" + (f"\n{_EARLIER}\n\n{earlier}\n\n{_EARLIER_END}\n" if earlier else "")


def compose(project: str, page: str) -> str:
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
    if comment := overviews.as_comment(project):
        sections.append(comment)
    return f"{above}{BEGIN}\n" + "\n\n".join(sections) + f"\n\n{END}{below}"


def overview(project: str) -> list[str]:
    """The model's statements whose sources are all still active and unchanged."""
    return [each.text for each in overviews.current(project).statements]


def adopt_overview(project: str) -> list[str]:
    """Take over an overview that came in the page from another machine. Returns the notes that it was written from."""
    with suppress(OSError, ValueError):
        overviews.adopt(project, read(project))
    return overviews.current(project).seen


def own_text(page: str) -> str:
    return "".join(around(page)).replace(MY_NOTES, "").strip()


def summary(project: str) -> str:
    """What the playbook adds to its memories, for a briefing. An earlier playbook's text may be outdated."""
    try:
        before, _, rest = "".join(around(read(project))).partition(_EARLIER)
        own = clean((before + rest.partition(_EARLIER_END)[2]).replace(MY_NOTES, ""))
    except (OSError, ValueError):
        own = ""
    return "\n".join([*overview(project), "" if steering(own) else own.strip()[:2000]]).strip()


def _entry(memory: Memory) -> str:
    return f"- {link(memory)}: {one_line(memory.content, 400)} {one_line(branches.label(memory))}".rstrip()


def link(memory: Memory) -> str:
    return f"[[{PurePosixPath(memory.path).stem}|{re.sub(r'[][|]', ' ', one_line(memory.title, 120))}]]"


def one_line(text: str, longest: int = 1000) -> str:
    """Text that cannot start a section of the page, or close ours."""
    line = " ".join(text[: 2 * longest].split()).replace("<!--", "&lt;!--")
    return line if len(line) <= longest else f"{line[:longest]}…"
