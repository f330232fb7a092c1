"""`share`: writing notes into a repository's rule files, where teammates' agents load them without memem.

Each note is a marked block there, and all other text is left alone.
"""

import difflib
import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from memories import projects, queries
from memories.curation.review import propose
from memories.errors import ConflictError, MememError
from memories.models import Memory, Proposal, ProposalKind, SharedFolder
from memories.notes.layout import quote
from memories.notes.note import GENERAL, Status
from memories.projects import scope_of, store
from memories.system.files import BY_UMASK, decode, encoding_of, write_atomically

RULES = Path(".claude", "rules")
AGENTS = "AGENTS.md"

_BEGIN, _END = "<!-- memem:begin. `memem share` writes the notes from here to memem:end. -->", "<!-- memem:end -->"
_BLOCK = re.compile(r"(?ms)^<!-- memem:note (?P<id>[^\n]+) (?P<digest>\w+) -->$.*?^<!-- memem:note-end -->$\n*")
_NOTHING_LEFT = re.compile(rf"\n*{re.escape(_BEGIN)}\s*{re.escape(_END)}")


@dataclass(frozen=True)
class SharedCopy:
    id: str
    digest: str
    file: Path


@dataclass(frozen=True)
class FileEdit:
    file: Path
    before: str
    after: str  # empty removes the file


@dataclass(frozen=True)
class SharePlan:
    root: Path
    edits: list[FileEdit]

    @property
    def diff(self) -> str:
        lines: list[str] = []
        for edit in self.edits:
            name = edit.file.relative_to(self.root)
            before, after = edit.before.splitlines(), edit.after.splitlines()
            lines += difflib.unified_diff(before, after, f"a/{name}", f"b/{name}", lineterm="")
        return "\n".join(lines)

    @property
    def mark(self) -> str:
        """Return a hash that tells whether what is about to be written is still what was shown."""
        return hashlib.sha256(f"{self.root}\n{self.diff}".encode()).hexdigest()


def destinations(memories: Sequence[Memory]) -> list[Path]:
    """Return the checkouts that these notes may be shared into, main ones first."""
    project = _project_of(memories)
    if project == GENERAL:
        roots = [Path(root) for root in store.current().checkouts if Path(root, ".git").exists()]
    else:
        roots = projects.checkouts(project)
    return sorted(roots, key=lambda root: not (root / ".git").is_dir())


def destination(memories: Sequence[Memory], folder: Path) -> Path:
    """Return the checkout that the folder is in, if it is the notes' project, or else that project's only clone."""
    project, here = _project_of(memories), scope_of(str(folder))
    if folder.is_dir() and (here.project == project or (project == GENERAL and here.in_repository)):
        return here.root
    clones = [root for root in destinations(memories) if (root / ".git").is_dir()]
    if len(clones) == 1 and project != GENERAL:
        return clones[0]
    wanted = "a repository" if project == GENERAL else f"a checkout of {project}"
    raise MememError(f"{folder} is not {wanted}. Run this there, or give it with --folder.")


def plan(memories: Sequence[Memory], root: Path, *, in_agents_md: bool = False, remove: bool = False) -> SharePlan:
    """Work out the edits. A note takes the place of its earlier copy, and of the copies of those that it replaced."""
    copies = _copies_in(root)
    texts: dict[Path, str] = {}
    for memory in memories:
        earlier = [copy for copy in copies if _stands_for(copy, memory)]
        ids = {memory.id, *(copy.id for copy in earlier)}
        files = {copy.file for copy in earlier}
        if not remove:
            target = _add_note(memory, root, ids, texts, in_agents_md or root / AGENTS in files)
            files.discard(target)
        for file in files:
            texts[file] = _without_notes(texts.get(file, _read(file, root)), ids)
    edits = [FileEdit(file, _read(file, root), text) for file, text in sorted(texts.items())]
    return SharePlan(root, [edit for edit in edits if edit.before != edit.after])


def write(plan: SharePlan) -> None:
    """Make the plan's edits, unless a file has changed meanwhile. Nothing is staged or committed."""
    if any(_read(edit.file, plan.root) != edit.before for edit in plan.edits):
        raise ConflictError("A file changed after its diff was shown, so nothing was written. Try again.")
    for edit in plan.edits:
        try:
            _apply(edit)
        except OSError as error:
            raise MememError(f"{edit.file} cannot be written: {error.strerror}") from None
    SharedFolder.objects.get_or_create(path=str(plan.root))
    review()


def review() -> None:
    """Say in Review which shared copies are out of date, and stop saying it of those that no longer are."""
    clones = {each.main_folder for each in store.current().checkouts.values()}
    roots = clones.union(map(Path, SharedFolder.objects.values_list("path", flat=True)))
    copies = [copy for root in sorted(roots) for copy in _copies_in(root)]
    memories = Memory.objects.in_bulk({copy.id for copy in copies}, field_name="id")
    subjects = []
    for copy in copies:
        memory = memories.get(copy.id)  # a teammate's note is not here
        if memory and (memory.status == Status.DEPRECATED or copy.digest != _digest(memory)):
            successor = queries.live_successor(memory)
            subjects.append(f"{copy.file} {copy.id} {_digest(successor or memory)}")
            command = f"memem share {successor.short_id}" if successor else f"memem share --remove {memory.short_id}"
            reason = f"`{command}` mends {copy.file}."
            propose(ProposalKind.SHARED_OUTDATED, [memory], reason, subject=subjects[-1])
    shown = Proposal.objects.filter(kind=ProposalKind.SHARED_OUTDATED, state=Proposal.State.OPEN)
    for proposal in shown.exclude(subject__in=subjects):
        proposal.delete()


def _project_of(memories: Sequence[Memory]) -> str:
    names = sorted({memory.project_id for memory in memories} - {GENERAL})
    if len(names) > 1:
        raise MememError(f"Share the notes of one project at a time; these are of {', '.join(names)}.")
    return names[0] if names else GENERAL


def _stands_for(copy: SharedCopy, memory: Memory) -> bool:
    source = Memory.objects.filter(id=copy.id).first()
    return source is not None and memory in (source, queries.live_successor(source))


def _add_note(memory: Memory, root: Path, ids: set[str], texts: dict[Path, str], in_agents_md: bool) -> Path:
    """Add the note to the text of its file, and return the file."""
    if memory.status != Status.ACTIVE:
        raise MememError(f"Memory {memory.short_id} is {memory.status}, and only active ones can be shared.")
    paths = _globs(memory, root)
    file = root / AGENTS if in_agents_md else _rule_file(root, paths)
    text = texts.get(file, _read(file, root))
    if in_agents_md:
        texts[file] = _with_block(text, _block(memory, paths), ids)
    else:
        texts[file] = _with_block(text or _front_matter(paths), _block(memory, []), ids)
    return file


def _globs(memory: Memory, root: Path) -> list[str]:
    """Return the note's paths as globs, without those outside the repository, which mean nothing to a teammate."""
    paths = [projects.relative(path, root).removeprefix("./") for path in memory.paths]
    inside = [path for path in paths if not path.startswith(("/", "~", "../")) and path not in ("", ".")]
    return [f"{path.rstrip('/')}/**" if path.endswith("/") or (root / path).is_dir() else path for path in inside]


def _read(file: Path, root: Path) -> str:
    if not file.resolve().is_relative_to(root.resolve()):
        raise MememError(f"{file} is a link that leads out of the repository, so memem does not write it.")
    try:
        return decode(file.read_bytes()) if file.exists() else ""
    except (OSError, ValueError) as error:
        raise MememError(f"{file} cannot be read: {getattr(error, 'strerror', None) or error}") from None


def _apply(edit: FileEdit) -> None:
    if not edit.after:
        edit.file.unlink()
        return
    present = edit.file.read_bytes() if edit.file.exists() else b""
    codec = encoding_of(present)
    text = edit.after.replace("\n", "\r\n") if "\r\n" in present.decode(codec) else edit.after
    edit.file.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(edit.file, text.encode(codec), mode=BY_UMASK)


def _digest(memory: Memory) -> str:
    """Return a hash of all that is shared, by which a copy can be told to be out of date."""
    return hashlib.sha256("\n".join([memory.title, memory.content, *memory.paths]).encode()).hexdigest()[:8]


def _copies_in(root: Path) -> list[SharedCopy]:
    files = [root / AGENTS, *sorted((root / RULES).glob("memem*.md"))]
    return [copy for file in files for copy in _copies(file)]


def _rule_file(root: Path, paths: list[str]) -> Path:
    """Return the file for notes about these paths. Claude Code loads a file for all its `paths`."""
    if not paths:
        return root / RULES / "memem.md"
    words = "-".join(re.findall(r"[^\W_]+", paths[0].lower()))[:40]
    mark = hashlib.sha256("\n".join(sorted(paths)).encode()).hexdigest()[:6]
    return root / RULES / f"{'-'.join(filter(None, ['memem', words, mark]))}.md"


def _front_matter(paths: list[str]) -> str:
    if not paths:
        return ""
    return "---\npaths:\n" + "".join(f"  - {quote(path)}\n" for path in paths) + "---\n"


def _block(memory: Memory, applies_to: list[str]) -> str:
    content = memory.content.rstrip()
    is_its_own_title = content.rstrip(".。") == memory.title.rstrip(".。")
    parts = [f"### {content}"] if is_its_own_title else [f"### {memory.title}", content]
    if applies_to:
        parts.append("Applies to " + ", ".join(f"`{path}`" for path in applies_to) + ".")
    text = "\n\n".join(parts).replace("<!--", "&lt;!--")  # a comment would hide the rest, or end the block
    return f"<!-- memem:note {memory.id} {_digest(memory)} -->\n{text}\n<!-- memem:note-end -->\n\n"


def _with_block(text: str, new: str, replacing: set[str]) -> str:
    """Return the text with the new block, in the place of the note's earlier copy if it has one."""
    earlier = next((each for each in _BLOCK.finditer(text) if each["id"] in replacing), None)
    if earlier:
        return text[: earlier.start()] + new + _without_blocks(text[earlier.end() :], replacing)
    if _END not in text:
        text = "\n\n".join(filter(None, [text.rstrip("\n"), _BEGIN, _END])) + "\n"
    above, end, below = text.rpartition(_END)
    return above + new + end + below


def _without_notes(text: str, ids: set[str]) -> str:
    """Return the text without these notes' blocks, or nothing if only front matter is left."""
    left = _NOTHING_LEFT.sub("", _without_blocks(text, ids))
    return "" if re.fullmatch(r"(?:---\npaths:\n(?:  - .*\n)*---)?\s*", left) else left


def _without_blocks(text: str, ids: set[str]) -> str:
    return _BLOCK.sub(lambda found: "" if found["id"] in ids else found[0], text)


def _copies(file: Path) -> list[SharedCopy]:
    try:
        text = decode(file.read_bytes())
    except (OSError, ValueError):
        return []
    return [SharedCopy(each["id"], each["digest"], file) for each in _BLOCK.finditer(text)]
