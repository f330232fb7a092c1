"""`share`: copies of notes in a repository's rules and skills. Each is a marked block, and other text is left alone."""

import difflib
import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from memories import projects, queries
from memories.curation.instruction_files import text_of
from memories.errors import ConflictError, MememError
from memories.models import Absence, Memory, Proposal, ProposalKind, SharedFolder
from memories.notes.front_matter import quote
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

    @property
    def successor(self) -> Memory | None:
        """The active note that it is a copy of, or that has replaced that one."""
        source = Memory.objects.filter(id=self.id).first()
        return queries.live_successor(source) if source else None

    def stands_for(self, id: str) -> bool:
        """Return whether it is a copy of the note with this whole id, or of one which that note replaced."""
        successor = self.successor
        return id == self.id or (successor is not None and id == successor.id)


@dataclass(frozen=True)
class FileEdit:
    file: Path
    before: str
    after: str  # empty removes the file

    def write(self) -> None:
        """Write the file in the encoding and with the line ends that it has."""
        if not self.after:
            self.file.unlink()
            if self.file.name == SKILL and not any(self.file.parent.iterdir()):
                self.file.parent.rmdir()
            return
        present = self.file.read_bytes() if self.before else b""
        codec = encoding_of(present)
        text = self.after.replace("\n", "\r\n") if "\r\n" in present.decode(codec) else self.after
        self.file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self.file, text.encode(codec), mode=BY_UMASK)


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
        return _hash(str(self.root), self.diff)


@dataclass(frozen=True)
class OutdatedCopy:
    copy: SharedCopy
    source: Memory | None  # None if it was deleted
    successor: Memory | None  # what should stand in its place, if anything
    version: str
    reason: str

    @property
    def subject(self) -> str:
        """What tells it from other proposals. It changes with the note, so a dismissal is for one version."""
        return f"{self.copy.file} {self.copy.id} {self.version}"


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
    project, here = _project_of(memories), projects.scope_of(str(folder))
    if folder.is_dir() and (here.project == project or (project == GENERAL and here.in_repository)):
        return here.root
    clones = [root for root in projects.checkouts(project) if (root / ".git").is_dir()]
    if len(clones) == 1:
        return clones[0]
    wanted = "a repository" if project == GENERAL else f"a checkout of {project}"
    raise MememError(f"{folder} is not {wanted}. Run this there, or give it with --folder.")


def _project_of(memories: Sequence[Memory]) -> str:
    names = sorted({memory.project_id for memory in memories} - {GENERAL})
    if len(names) > 1:
        raise MememError(f"Share the notes of one project at a time; these are of {', '.join(names)}.")
    return next(iter(names), GENERAL)


def plan(memories: Sequence[Memory], root: Path, *, in_agents_md: bool = False) -> SharePlan:
    """Work out the edits. A note takes the place of its earlier copy, and of the copies of those that it replaced."""
    copies = copies_in(root)
    texts: dict[Path, str] = {}
    for memory in memories:
        earlier = [copy for copy in copies if copy.stands_for(memory.id)]
        files, ids = {copy.file for copy in earlier}, {copy.id for copy in earlier}
        headers, block = _rendered(memory, root, in_agents_md or root / AGENTS in files)
        for file in sorted(files | headers.keys()):
            text = texts.get(file, _read(file, root))
            if file not in files:
                _require_tracked(file, root)
            texts[file] = _without_notes(text, ids)
            if file in headers:
                texts[file] = _with_block(text if texts[file] else headers[file], block, ids)
    return _as_plan(root, texts)


def plan_removal(ids: Sequence[str], root: Path) -> SharePlan:
    """Work out the edits that take out the copies of these notes, which may have been deleted since."""
    texts: dict[Path, str] = {}
    for copy in copies_in(root):
        if any(map(copy.stands_for, ids)):
            texts[copy.file] = _without_notes(texts.get(copy.file, _read(copy.file, root)), {copy.id})
    return _as_plan(root, texts)


def removal(ids: Sequence[str], folder: Path) -> SharePlan:
    """Plan taking notes out of the folder's checkout, or else of the only one that has them. They may be deleted."""
    here = projects.scope_of(str(folder)).root
    copies = [*copies_in(here), *all_copies()]
    whole_ids = []
    for id in ids:
        copied = {copy.id for copy in copies if copy.id[: max(8, len(id))] == id}
        whole_ids.append(copied.pop() if len(copied) == 1 else queries.get_memory(id).id)
    roots = {copy.root for copy in copies if any(map(copy.stands_for, whole_ids))}
    if len(roots) > 1 and here not in roots:
        raise MememError(f"Copies are in {', '.join(sorted(map(str, roots)))}. Give one with --folder.")
    return plan_removal(whole_ids, roots.pop() if len(roots) == 1 else here)


def _as_plan(root: Path, texts: dict[Path, str]) -> SharePlan:
    edits = [FileEdit(file, _read(file, root), text) for file, text in sorted(texts.items())]
    return SharePlan(root, [edit for edit in edits if edit.before != edit.after])


def write(plan: SharePlan) -> None:
    """Make the plan's edits, unless a file has changed meanwhile. Nothing is staged or committed."""
    if any(_read(edit.file, plan.root) != edit.before for edit in plan.edits):
        raise ConflictError("A file changed after its diff was shown, so nothing was written. Try again.")
    for edit in plan.edits:
        try:
            edit.write()
        except OSError as error:
            raise MememError(f"{edit.file} cannot be written: {error.strerror}") from None
    SharedFolder.objects.get_or_create(path=str(plan.root))
    withdraw_mended(outdated_copies())


def copies_in(root: Path) -> list[SharedCopy]:
    copies = []
    for pattern in (AGENTS, f"{RULES}/memem*.md", *(f"{folder}/memem-*/{SKILL}" for folder in SKILLS)):
        for file in sorted(root.glob(pattern)):
            copies += [SharedCopy(id, digest, file, root) for id, digest in _BLOCK.findall(text_of(file))]
    return copies


def all_copies() -> list[SharedCopy]:
    """Return the copies in every clone that memem knows, and in the worktrees that were shared into."""
    clones = {each.main_folder for each in store.current().checkouts.values()}
    roots = clones.union(map(Path, SharedFolder.objects.values_list("path", flat=True)))
    return [copy for root in sorted(roots) for copy in copies_in(root)]


def outdated_copies() -> Iterator[OutdatedCopy]:
    """Yield the copies whose note has been changed, retired or deleted. A teammate's note was never here."""
    for copy in all_copies():
        source, successor = Memory.objects.filter(id=copy.id).first(), copy.successor
        still_a_rule = f"but is still a rule in {copy.file}. Mending takes it out."
        if not source:
            was_erased = erasures.digest(copy.id) in erasures.markers().values()
            if was_erased or Absence.objects.filter(memory_id=copy.id).exists():
                yield OutdatedCopy(copy, None, None, "deleted", f"The note {copy.id[:8]} was deleted, {still_a_rule}")
        elif source.status == Status.HELD:
            continue
        elif not successor or not _holds_throughout(successor, copy.root):
            yield OutdatedCopy(copy, source, None, "retired", f"This no longer holds there, {still_a_rule}")
        elif (successor.id, _digest(successor)) != (copy.id, copy.digest):
            reason = f"{copy.file} has an earlier version. `memem share {successor.short_id}` shows the difference."
            yield OutdatedCopy(copy, source, successor, _digest(successor), reason)


def mend(subject: str) -> str:
    """Update the outdated copy that a proposal is about, or take it out. Returns what was done."""
    for outdated in outdated_copies():
        copy = outdated.copy
        if outdated.subject != subject:
            continue
        if outdated.successor:
            write(plan([outdated.successor], copy.root))
            return f"Updated the copy in {copy.root}. Nothing is committed."
        write(plan_removal([copy.id], copy.root))
        return f"Took the copy out of {copy.file}. Nothing is committed."
    withdraw_mended(outdated_copies())
    return "That copy has been seen to already."


def withdraw_mended(outdated: Iterable[OutdatedCopy]) -> None:
    """Take out of Review the copies that are not among these."""
    waiting = Proposal.objects.filter(kind=ProposalKind.SHARED_OUTDATED, state=Proposal.State.OPEN)
    for proposal in waiting.exclude(subject__in=[each.subject for each in outdated]):
        proposal.delete()


def _holds_throughout(memory: Memory, root: Path) -> bool:
    """Return whether the note is true of this repository, on all its branches."""
    return not memory.only_on_branch and memory.project_id in (GENERAL, projects.scope_of(str(root)).project)


def _rendered(memory: Memory, root: Path, in_agents_md: bool) -> tuple[dict[Path, str], str]:
    """Return the files that a note goes into, each with the front matter that it starts with, and the note's block."""
    if memory.status != Status.ACTIVE:
        raise MememError(f"Memory {memory.short_id} is {memory.status}, and only active ones can be shared.")
    if branch := memory.only_on_branch:
        raise MememError(f"Memory {memory.short_id} holds only on the branch {branch}. Share it once that is merged.")
    paths = []
    for entry in memory.paths:
        path = projects.relative(entry, root).removeprefix("./")
        if not re.match(r"[/~]|\.\./|\.?$", path):  # what is outside the repository means nothing to a teammate
            paths.append(f"{path.rstrip('/')}/**" if path.endswith("/") or (root / path).is_dir() else path)
    if in_agents_md:
        return {root / AGENTS: ""}, _block(memory, paths)
    if memory.kind == Kind.PROCEDURE:
        # Agents take a name of lower-case letters, digits and hyphens, and at most 64 of them.
        name = "-".join(["memem", *re.findall(r"[a-z0-9]+", memory.title.lower()[:45]), _hash(memory.id)[:6]])
        header = f"---\nname: {name}\ndescription: {quote(memory.title)}\n---\n\n"
        return {root / folder / name / SKILL: header for folder in SKILLS}, _block(memory, paths)
    if not paths:
        return {root / RULES / "memem.md": ""}, _block(memory, [])
    # Claude Code loads a file for all its `paths`, so each set of them has its own.
    words = "-".join(re.findall(r"[^\W_]+", paths[0].lower()))[:40]
    name = "-".join(filter(None, ["memem", words, _hash(*sorted(paths))[:6]]))
    globs = "".join(f"  - {quote(path_entries.with_routes_escaped(path))}\n" for path in paths)
    return {root / RULES / f"{name}.md": f"---\npaths:\n{globs}---\n"}, _block(memory, [])


def _block(memory: Memory, applies_to: list[str]) -> str:
    content = memory.content.rstrip()
    is_its_own_title = content.rstrip(".。") == memory.title.rstrip(".。")
    text = f"### {content}" if is_its_own_title else f"### {memory.title}\n\n{content}"
    if applies_to:
        text += f"\n\nApplies to `{'`, `'.join(applies_to)}`."
    text = text.replace("<!--", "&lt;!--")  # a comment would hide the rest, or end the block
    return f"<!-- memem:note {memory.id} {_digest(memory)} -->\n{text}\n<!-- memem:note-end -->\n\n"


def _digest(memory: Memory) -> str:
    """Return a hash of all that is shared, by which a copy can be told to be out of date."""
    return _hash(memory.title, memory.content, *memory.paths)[:8]


def _hash(*lines: str) -> str:
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()


def _require_tracked(file: Path, root: Path) -> None:
    """Refuse a file that git ignores, since no teammate would get it."""
    name = str(file.resolve().relative_to(root.resolve()))
    if git.repository_at(root) and git.run(
        root, "--no-literal-pathspecs", "check-ignore", "--", name, may_find_nothing=True
    ):
        other = ".claude/rules/" if file.name == AGENTS else f"{AGENTS} (`--agents`)"
        raise MememError(f"Git ignores {name}, so no teammate would get it. Stop ignoring it, or share into {other}.")


def _read(file: Path, root: Path) -> str:
    if not file.resolve().is_relative_to(root.resolve()):
        raise MememError(f"{file} is a link that leads out of the repository, so memem does not write it.")
    try:
        return decode(file.read_bytes()) if file.exists() else ""
    except (OSError, ValueError) as error:
        raise MememError(f"{file} cannot be read: {getattr(error, 'strerror', error)}") from None


def _with_block(text: str, new: str, replacing: set[str]) -> str:
    """Return the text with the new block, in the place of the note's earlier copy if it has one."""
    for earlier in _BLOCK.finditer(text):
        if earlier["id"] in replacing:
            return text[: earlier.start()] + new + _without_notes(text[earlier.end() :], replacing)
    if _END not in text:
        text = "\n\n".join(filter(None, [text.rstrip("\n"), _BEGIN, _END])) + "\n"
    above, end, below = text.rpartition(_END)
    return above + new + end + below


def _without_notes(text: str, ids: set[str]) -> str:
    """Return the text without these notes' blocks, or nothing if only front matter is left."""
    left = _NOTHING_LEFT.sub("", _BLOCK.sub(lambda found: "" if found["id"] in ids else found[0], text))
    return left if _OWN_FRONT_MATTER.sub("", left).strip() else ""
