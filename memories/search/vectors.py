"""Every memory's vector in one matrix, kept in step with the mirror. Needs the extra `semantic`."""

import threading
from collections.abc import Callable, Sequence

from memories.models import Embedding, Memory, Revision
from memories.search.documents import passages
from memories.search.embedder import Embedder, Vector
from memories.search.keywords import leads_somewhere

import numpy as np  # isort: skip  # after `embedder` has limited its threads

_BATCH = 500


class VectorIndex:
    def __init__(self, name: str, embedder: Embedder) -> None:
        self.name, self.embedder = name, embedder
        self.revision = -1
        self._missing: set[int] = set()  # keys of memories that have no vector yet
        self._rows: dict[int, int] = {}
        self._projects: dict[str, int] = {}
        self._matrix = np.zeros((0, embedder.dimensions), dtype=np.float32)
        self._labels = np.zeros((0, 3), dtype=np.int64)  # key, project, recallable
        self._lock = threading.Lock()

    @property
    def pending(self) -> int:
        return len(self._missing)

    def load(self) -> None:
        """Take in what changed in the mirror, with the vectors that are already stored."""
        if (revision := Revision.current()) != self.revision:
            keys = list(Memory.objects.filter(revision__gt=self.revision).values_list("key", flat=True))
            self._reserve(len(keys))
            for start in range(0, len(keys), _BATCH):
                self._load(keys[start : start + _BATCH])
            self.revision = revision

    def embed_missing(self, most: int | None = None, progress: Callable[[int, int], None] | None = None) -> None:
        """Make and store the vectors that are missing, newest first."""
        keys = sorted(self._missing, reverse=True)[:most]
        for start in range(0, len(keys), 16):
            batch = keys[start : start + 16]
            self._load(batch)  # another process may have made them
            wanted = Memory.objects.filter(key__in=self._missing.intersection(batch))
            made = [self._embedding(memory) for memory in {each.text_hash: each for each in wanted}.values()]
            Embedding.objects.bulk_create(made, ignore_conflicts=True)
            self._load(batch)
            if progress:
                progress(start + len(batch), len(keys))

    def compare(
        self, query: Vector, projects: Sequence[str] | None, *, retired: bool, limit: int, also: Sequence[int]
    ) -> dict[int, float]:
        """The cosines of the nearest memories in these projects, and of the keys in `also`."""
        with self._lock:
            labels, matrix = self._labels[: len(self._rows)], self._matrix[: len(self._rows)]
            allowed = labels[:, 2] >= (0 if retired else 1)
            if projects is not None:
                allowed &= np.isin(labels[:, 1], [self._projects.get(name, -1) for name in projects])
            rows = np.flatnonzero(allowed)
            # Copying rows out costs more than multiplying them, unless there are few.
            cosines = matrix[rows] @ query if len(rows) * 4 < len(matrix) else (matrix @ query)[rows]
            nearest = np.argpartition(-cosines, limit)[:limit] if len(rows) > limit else range(len(rows))
            found = {int(labels[rows[i], 0]): float(cosines[i]) for i in nearest}
            known = [key for key in also if key in self._rows and key not in self._missing]
            return found | {key: float(matrix[self._rows[key]] @ query) for key in known}

    def discard(self, keys: Sequence[int]) -> None:
        with self._lock:
            for key in keys:
                if key in self._rows:
                    self._labels[self._rows[key], 2] = -1

    def _embedding(self, memory: Memory) -> Embedding:
        vector = self.embedder.note(passages(memory)).astype(np.float16)
        return Embedding(model=self.name, text_hash=memory.text_hash, vector=vector.tobytes())

    def _load(self, keys: list[int]) -> None:
        fields = ("key", "project", "status", "replaced_by", "text_hash")
        memories = list(Memory.objects.filter(key__in=keys).values_list(*fields))
        found = Embedding.objects.filter(model=self.name, text_hash__in=[memory[-1] for memory in memories])
        stored = dict(found.values_list("text_hash", "vector"))
        self._reserve(len(keys))
        self.discard([key for key, *_, text_hash in memories if text_hash not in stored])
        with self._lock:
            self._missing.difference_update(keys)
            for key, project, status, replaced_by, text_hash in memories:
                if text_hash not in stored:
                    self._missing.add(key)
                    continue
                row = self._rows.setdefault(key, len(self._rows))
                self._matrix[row] = np.frombuffer(stored[text_hash], dtype=np.float16)
                code = self._projects.setdefault(project, len(self._projects))
                self._labels[row] = key, code, leads_somewhere(status, replaced_by)

    def _reserve(self, more: int) -> None:
        used = len(self._rows)
        if used + more > len(self._matrix):
            size = int((used + more) * 1.2) + _BATCH
            matrix = np.zeros((size, self.embedder.dimensions), dtype=np.float32)
            labels = np.zeros((size, 3), dtype=np.int64)
            with self._lock:
                matrix[:used], labels[:used] = self._matrix[:used], self._labels[:used]
                self._matrix, self._labels = matrix, labels
