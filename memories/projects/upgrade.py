"""projects.json as version 0.1 wrote it."""

from collections import defaultdict
from pathlib import Path

from pydantic import BaseModel

from memories.note import folded, project_name
from memories.projects.facts import Exclusion, Rename, digest
from memories.projects.record import Checkout, Record
from memories.system import remotes


class FormerRecord(BaseModel):
    identities: dict[str, str] = {}  # the project of a remote, or of a .git folder
    roots: dict[str, str] = {}
    aliases: dict[str, str] = {}
    excluded: dict[str, bool] = {}

    def upgraded(self) -> Record:
        record = Record()
        for former, project in self.aliases.items():
            record.add(Rename(at=record.now(), project=project, former=former))
        addresses = defaultdict(list)
        for key, name in self.identities.items():
            if key.startswith("/"):
                record.claim(self._present(name), [key])
            elif not key.startswith("."):  # a remote that is a relative path
                addresses[self._present(name)].append(remotes.usual_spelling(key))
        for project, keys in addresses.items():
            record.claim(project, keys)
        for root, name in self.roots.items():
            project = self._present(name)
            key = addresses[project][-1] if addresses.get(project) else root
            if key == root:
                record.claim(project, [root])
            record.checkouts[root] = Checkout(key=key, main_folder=self._main_folder(Path(root), project))
        for project in self.excluded:
            digests = tuple(map(digest, [project, *addresses.get(project, [])]))
            record.add(Exclusion(at=record.now(), digests=digests))
            record.spellings[folded(project)] = project
        return record

    def _main_folder(self, root: Path, project: str) -> Path:
        """A root that has no .git folder of its own is a worktree."""
        keys = [key for key, name in self.identities.items() if self._present(name) == project]
        clones = [Path(key).parent for key in keys if key.startswith("/") and key.endswith("/.git")]
        return root if root in clones or not clones else clones[0]

    def _present(self, name: str) -> str:
        return self.aliases.get(project_name(name), project_name(name))
