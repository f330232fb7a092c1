"""The copies of notes in a repository's rules and skills. Each is a marked block, and other text is left alone."""

import difflib
import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from memories import projects, queries
from memories.errors import ConflictError, MememError
from memories.models import Absence, Memory, SharedFolder
from memories.notes.layout import quote
from memories.notes.note import GENERAL, Kind, Status
from memories.projects import store
from memories.system import git, path_entries
from memories.system.files import BY_UMASK, decode, encoding_of, write_atomically
from memories.vault import erasures

RULES = Path(".claude", "rules")
AGENTS = "AGENTS.md"
SKILLS = (Path(".claude", "skills"), Path(".agents", "skills"))  # Claude Code's; Codex's and Gemini's
SKILL = "SKILL.md"

_BEGIN, _END = "<!-- memem:begin. `memem share` writes the notes from here to memem:end. -->", "<!-- memem:end -->"
_BLOCK = re.compile(r"(?ms)^<!-- memem:note (?P<id>[^\n]+) (?P<digest>\w+) -->$.*?^<!-- memem:note-end -->$\n*")
_OWN_FRONT_MATTER = re.compile(r"\A---\n(?:paths:\n(?:  - .*\n)*|name: .*\ndescription: .*\n)---\n*")
_NOTHING_LEFT = re.compile(rf"\n*{re.escape(_BEGIN)}\s*{re.escape(_END)}")


@dataclass(frozen=True)
class SharedCopy:
    id: str
    digest: str
    file: Path
    root: Path

    def stands_for(self, id: str) -> bool:
        """Return whether it is a copy of the note with this whole id, or of one which that note replaced."""
        if self.id == id:
            return True
        source = Memory.objects.filter(id=self.id).first()
        successor = source and queries.live_successor(source)
        return successor is not None and successor.id == id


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


@dataclass(frozen=True)
class OutdatedCopy:
    copy: SharedCopy
    source: Memory | None  # None if it was deleted
    successor: Memory | None  # what should stand in its place, if anything

    @property
    def subject(self) -> str:
        """What tells it from other proposals. It changes with the note, so a dismissal is for one version."""
        if self.successor:
            return f"{self.copy.file} {self.copy.id} {_digest(self.successor)}"
        return f"{self.copy.file} {self.copy.id} {'retired' if self.source else 'deleted'}"

    def mend(self) -> str:
        """Update the copy, or take it out. Returns what was done."""
        if self.successor:
            apply(plan([self.successor], self.copy.root))
            return f"Updated the copy in {self.copy.root}. Nothing is committed."
        apply(plan_removal([self.copy.id], self.copy.root))
        return f"Took the copy out of {self.copy.file}. Nothing is committed."


def plan(memories: Sequence[Memory], root: Path, *, in_agents_md: bool = False) -> SharePlan:
    """Work out the edits. A note takes the place of its earlier copy, and of the copies of those that it replaced."""
    copies = copies_in(root)
    texts: dict[Path, str] = {}
    for memory in memories:
        earlier = [copy for copy in copies if copy.stands_for(memory.id)]
        ids = {memory.id, *(copy.id for copy in earlier)}
        files = {copy.file for copy in earlier}
        targets = _add_note(memory, root, ids, texts, in_agents_md or root / AGENTS in files)
        for target in sorted(targets - files):
            require_tracked(target, root)
        for file in files - targets:
            texts[file] = _without_notes(texts.get(file, read(file, root)), ids)
    edits = [FileEdit(file, read(file, root), text) for file, text in sorted(texts.items())]
    return SharePlan(root, [edit for edit in edits if edit.before != edit.after])


def plan_removal(ids: Sequence[str], root: Path) -> SharePlan:
    """Work out the edits that take out the copies of these notes, which may have been deleted since."""
    copies = [copy for copy in copies_in(root) if any(map(copy.stands_for, ids))]
    edits = []
    for file in sorted({copy.file for copy in copies}):
        text = read(file, root)
        edits.append(FileEdit(file, text, _without_notes(text, {copy.id for copy in copies})))
    return SharePlan(root, edits)


def apply(plan: SharePlan) -> None:
    """Make the plan's edits, unless a file has changed meanwhile. Nothing is staged or committed."""
    if any(read(edit.file, plan.root) != edit.before for edit in plan.edits):
        raise ConflictError("A file changed after its diff was shown, so nothing was written. Try again.")
    for edit in plan.edits:
        try:
            _apply(edit)
        except OSError as error:
            raise MememError(f"{edit.file} cannot be written: {error.strerror}") from None
    SharedFolder.objects.get_or_create(path=str(plan.root))


def require_tracked(file: Path, root: Path) -> None:
    """Refuse a file that git ignores, since no teammate would get it."""
    if not git.repository_at(root):
        return
    name = str(file.resolve().relative_to(root.resolve()))
    if git.run(root, "--no-literal-pathspecs", "check-ignore", "--", name, may_find_nothing=True):
        other = ".claude/rules/" if file.name == AGENTS else f"{AGENTS} (`--agents`)"
        raise MememError(f"Git ignores {name}, so no teammate would get it. Stop ignoring it, or share into {other}.")


def all_copies() -> list[SharedCopy]:
    """Return the copies in every clone that memem knows, and in the worktrees that were shared into."""
    clones = {each.main_folder for each in store.current().checkouts.values()}
    roots = clones.union(map(Path, SharedFolder.objects.values_list("path", flat=True)))
    return [copy for root in sorted(roots) for copy in copies_in(root)]


def outdated_copies() -> Iterator[OutdatedCopy]:
    """Yield the copies whose note has been changed, retired or deleted. A teammate's note was never here."""
    copies = all_copies()
    ids = {copy.id for copy in copies}
    memories = Memory.objects.in_bulk(ids, field_name="id")
    gone = set(Absence.objects.filter(memory_id__in=ids).values_list("memory_id", flat=True))
    erased = set(erasures.markers().values())
    for copy in copies:
        memory = memories.get(copy.id)
        if memory and memory.status != Status.HELD:
            successor = queries.live_successor(memory)
            if not successor or not _holds_throughout(successor, copy.root):
                yield OutdatedCopy(copy, memory, None)
            elif successor != memory or copy.digest != _digest(memory):
                yield OutdatedCopy(copy, memory, successor)
        elif not memory and (copy.id in gone or erasures.digest(copy.id) in erased):
            yield OutdatedCopy(copy, None, None)


def _holds_throughout(memory: Memory, root: Path) -> bool:
    """Return whether the note is true of this repository, on all its branches."""
    if memory.only_on_branch:
        return False
    return memory.project_id == GENERAL or memory.project_id == projects.scope_of(str(root)).project


def _add_note(memory: Memory, root: Path, ids: set[str], texts: dict[Path, str], in_agents_md: bool) -> set[Path]:
    """Add the note to the texts of its files, and return those."""
    if memory.status != Status.ACTIVE:
        raise MememError(f"Memory {memory.short_id} is {memory.status}, and only active ones can be shared.")
    if memory.only_on_branch:
        branch = memory.only_on_branch
        raise MememError(f"Memory {memory.short_id} holds only on the branch {branch}. Share it once that is merged.")
    paths = _globs(memory, root)
    if memory.kind == Kind.PROCEDURE and not in_agents_md:
        skills = {root / folder / _skill_name(memory) / SKILL for folder in SKILLS}
        for skill in skills:
            body = _OWN_FRONT_MATTER.sub("", read(skill, root))
            texts[skill] = _with_block(_skill_front_matter(memory, body) + body, _block(memory, paths), ids)
        return skills
    file = root / AGENTS if in_agents_md else _rule_file(root, paths)
    text = texts.get(file, read(file, root))
    if in_agents_md:
        texts[file] = _with_block(text, _block(memory, paths), ids)
    else:
        texts[file] = _with_block(text or _front_matter(paths), _block(memory, []), ids)
    return {file}


def _skill_name(memory: Memory) -> str:
    """Return a name that agents take: lower-case letters, digits and hyphens, and at most 64 of them."""
    words = re.findall(r"[a-z0-9]+", memory.title.lower()[:45])
    return "-".join(["memem", *words, hashlib.sha256(memory.id.encode()).hexdigest()[:6]])


def _skill_front_matter(memory: Memory, body: str) -> str:
    """Return the name and the description by which an agent picks the skill, unless a person has written their own."""
    if body.startswith("---\n"):
        return ""
    return f"---\nname: {_skill_name(memory)}\ndescription: {quote(memory.title)}\n---\n\n"


def _globs(memory: Memory, root: Path) -> list[str]:
    """Return the note's paths as globs, without those outside the repository, which mean nothing to a teammate."""
    paths = [projects.relative(path, root).removeprefix("./") for path in memory.paths]
    inside = [path for path in paths if not path.startswith(("/", "~", "../")) and path not in ("", ".")]
    return [f"{path.rstrip('/')}/**" if path.endswith("/") or (root / path).is_dir() else path for path in inside]


def read(file: Path, root: Path) -> str:
    if not file.resolve().is_relative_to(root.resolve()):
        raise MememError(f"{file} is a link that leads out of the repository, so memem does not write it.")
    try:
        return decode(file.read_bytes()) if file.exists() else ""
    except (OSError, ValueError) as error:
        raise MememError(f"{file} cannot be read: {getattr(error, 'strerror', None) or error}") from None


def _apply(edit: FileEdit) -> None:
    if not edit.after:
        edit.file.unlink()
        if edit.file.name == SKILL and not any(edit.file.parent.iterdir()):
            edit.file.parent.rmdir()
        return
    present = edit.file.read_bytes() if edit.file.exists() else b""
    codec = encoding_of(present)
    text = edit.after.replace("\n", "\r\n") if "\r\n" in present.decode(codec) else edit.after
    edit.file.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(edit.file, text.encode(codec), mode=BY_UMASK)


def _digest(memory: Memory) -> str:
    """Return a hash of all that is shared, by which a copy can be told to be out of date."""
    return hashlib.sha256("\n".join([memory.title, memory.content, *memory.paths]).encode()).hexdigest()[:8]


def copies_in(root: Path) -> list[SharedCopy]:
    files = [root / AGENTS, *sorted((root / RULES).glob("memem*.md"))]
    files += [file for folder in SKILLS for file in sorted((root / folder).glob(f"memem-*/{SKILL}"))]
    return [copy for file in files for copy in _copies(file, root)]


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
    globs = map(path_entries.with_routes_escaped, paths)
    return "---\npaths:\n" + "".join(f"  - {quote(glob)}\n" for glob in globs) + "---\n"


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
    return left if _OWN_FRONT_MATTER.sub("", left).strip() else ""


def _without_blocks(text: str, ids: set[str]) -> str:
    return _BLOCK.sub(lambda found: "" if found["id"] in ids else found[0], text)


def _copies(file: Path, root: Path) -> list[SharedCopy]:
    try:
        text = decode(file.read_bytes())
    except (OSError, ValueError):
        return []
    return [SharedCopy(each["id"], each["digest"], file, root) for each in _BLOCK.finditer(text)]
