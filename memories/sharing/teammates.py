"""`share`: writing notes into a repository, where teammates' agents load them without memem."""

import difflib
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from memories import projects, queries
from memories.curation.review import propose
from memories.errors import ConflictError, MememError
from memories.models import Memory, Proposal, ProposalKind
from memories.note import GENERAL, Status
from memories.projects import scope_of, store
from memories.sharing import rule_files
from memories.sharing.rule_files import Copy
from memories.system import state
from memories.system.files import BY_UMASK, decode, encoding_of, read_json, write_atomically, write_json

_RECORD = "shared.json"  # the folders that notes were shared into


@dataclass(frozen=True)
class Edit:
    file: Path
    before: str
    after: str  # empty removes the file


@dataclass(frozen=True)
class Plan:
    root: Path
    edits: list[Edit]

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
        """Tells whether what is about to be written is still what was shown."""
        return hashlib.sha256(f"{self.root}\n{self.diff}".encode()).hexdigest()


def destinations(memories: Sequence[Memory]) -> list[Path]:
    """The checkouts that these notes may be shared into, main ones first."""
    project = _project_of(memories)
    if project == GENERAL:
        roots = [Path(root) for root in store.current().checkouts if Path(root, ".git").exists()]
    else:
        roots = projects.checkouts(project)
    return sorted(roots, key=lambda root: not (root / ".git").is_dir())


def destination(memories: Sequence[Memory], folder: Path) -> Path:
    """The checkout that the folder is in, if it is the notes' project, or else that project's only clone."""
    project, here = _project_of(memories), scope_of(str(folder))
    if folder.is_dir() and (here.project == project or (project == GENERAL and here.in_repository)):
        return here.root
    clones = [root for root in destinations(memories) if (root / ".git").is_dir()]
    if len(clones) == 1 and project != GENERAL:
        return clones[0]
    wanted = "a repository" if project == GENERAL else f"a checkout of {project}"
    raise MememError(f"{folder} is not {wanted}. Run this there, or give it with --folder.")


def plan(memories: Sequence[Memory], root: Path, *, in_agents_md: bool = False, remove: bool = False) -> Plan:
    """A note takes the place of its earlier copy, and of the copies of the notes that it replaced."""
    copies = rule_files.copies_in(root)
    texts: dict[Path, str] = {}
    for memory in memories:
        earlier = [copy for copy in copies if _stands_for(copy, memory)]
        ids = {memory.id, *(copy.id for copy in earlier)}
        files = {copy.file for copy in earlier}
        if not remove:
            target = _put(memory, root, ids, texts, in_agents_md or root / rule_files.AGENTS in files)
            files.discard(target)
        for file in files:
            texts[file] = rule_files.without(texts.get(file, _read(file, root)), ids)
    edits = [Edit(file, _read(file, root), text) for file, text in sorted(texts.items())]
    return Plan(root, [edit for edit in edits if edit.before != edit.after])


def write(plan: Plan) -> None:
    """Nothing is staged or committed."""
    if any(_read(edit.file, plan.root) != edit.before for edit in plan.edits):
        raise ConflictError("A file changed after its diff was shown, so nothing was written. Try again.")
    for edit in plan.edits:
        try:
            _apply(edit)
        except OSError as error:
            raise MememError(f"{edit.file} cannot be written: {error.strerror}") from None
    write_json(state.path(_RECORD), read_json(state.path(_RECORD)) | {str(plan.root): True})
    review()


def review() -> None:
    """Say in Review which shared copies are out of date, and stop saying it of those that no longer are."""
    clones = {each.main_folder for each in store.current().checkouts.values()}
    roots = clones.union(map(Path, read_json(state.path(_RECORD))))
    copies = [copy for root in sorted(roots) for copy in rule_files.copies_in(root)]
    memories = Memory.objects.in_bulk({copy.id for copy in copies}, field_name="id")
    subjects = []
    for copy in copies:
        memory = memories.get(copy.id)  # a teammate's note is not here
        if memory and (memory.status == Status.DEPRECATED or copy.digest != rule_files.digest(memory)):
            successor = queries.live_successor(memory)
            subjects.append(f"{copy.file} {copy.id} {rule_files.digest(successor or memory)}")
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


def _stands_for(copy: Copy, memory: Memory) -> bool:
    source = Memory.objects.filter(id=copy.id).first()
    return source is not None and memory in (source, queries.live_successor(source))


def _put(memory: Memory, root: Path, ids: set[str], texts: dict[Path, str], in_agents_md: bool) -> Path:
    """Add the note to the text of its file, and return the file."""
    if memory.status != Status.ACTIVE:
        raise MememError(f"Memory {memory.short_id} is {memory.status}, and only active ones can be shared.")
    paths = _globs(memory, root)
    file = root / rule_files.AGENTS if in_agents_md else rule_files.rule_file(root, paths)
    text = texts.get(file, _read(file, root))
    if in_agents_md:
        texts[file] = rule_files.with_block(text, rule_files.block(memory, paths), ids)
    else:
        texts[file] = rule_files.with_block(text or rule_files.front_matter(paths), rule_files.block(memory, []), ids)
    return file


def _globs(memory: Memory, root: Path) -> list[str]:
    """A path outside the repository would mean nothing to a teammate."""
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


def _apply(edit: Edit) -> None:
    if not edit.after:
        edit.file.unlink()
        return
    present = edit.file.read_bytes() if edit.file.exists() else b""
    codec = encoding_of(present)
    text = edit.after.replace("\n", "\r\n") if "\r\n" in present.decode(codec) else edit.after
    edit.file.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(edit.file, text.encode(codec), mode=BY_UMASK)
