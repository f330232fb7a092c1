"""Every memory's vector in one matrix, kept in step with the mirror. Needs the extra `semantic`."""

import math
import threading
from collections.abc import Callable, Sequence

from memories.models import Embedding, Memory, Revision
from memories.notes.note import folded
from memories.search import chains
from memories.search.embedder import Embedder, Vector
from memories.search.indexing import passages
from memories.search.keywords import Standing, standing_of

import numpy as np  # isort: skip  # after `embedder` has limited its threads

Numbers = np.typing.NDArray[np.integer]

_BATCH = 500
_ROWS_AT_ONCE = 256  # as floats, so many rows stay in the processor's cache
_SHORTLIST, _SHORTLIST_SHARE = 1000, 20  # of more rows than this, so many or one in twenty are compared exactly
_NO_VECTOR = -1  # in place of a standing
# A vector is kept as bytes, a quarter of its size as floats. `scale` turns them back.
_LABEL = np.dtype([("key", np.int32), ("project", np.int32), ("standing", np.int8), ("scale", np.float32)], align=True)


class VectorIndex:
    def __init__(self, name: str, embedder: Embedder) -> None:
        self.name, self.embedder = name, embedder
        self.revision = -1
        self._missing: set[int] = set()  # keys of memories that have no vector yet
        self._projects: dict[str, int] = {}
        self._used = 0
        self._matrix = np.zeros((0, embedder.dimensions), dtype=np.int8)
        self._labels = np.zeros(0, dtype=_LABEL)
        self._signs = np.zeros((math.ceil(embedder.dimensions / 64), 0), dtype=np.uint64)  # a column for each row
        self._lock = threading.RLock()

    @property
    def pending(self) -> int:
        return len(self._missing)

    def load(self) -> None:
        """Take in what changed in the mirror, with the vectors that are already stored."""
        if (revision := Revision.current()) != self.revision:
            changed = Memory.objects.filter(revision__gt=self.revision).values_list("key", flat=True)
            keys = np.fromiter(changed.iterator(), dtype=np.int32)
            self._reserve(len(np.setdiff1d(keys, self._keys(), assume_unique=True)))
            for start in range(0, len(keys), _BATCH):
                self._load(keys[start : start + _BATCH].tolist())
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
        self,
        query: Vector,
        projects: Sequence[str] | None,
        *,
        retired: bool,
        limit: int,
        also: Sequence[int],
        counts_for: chains.CountsFor,
    ) -> dict[int, float]:
        """Return the cosines of the nearest memories in these projects, and of the keys in `also`."""
        with self._lock:
            labels = self._labels[: self._used]
            allowed = labels["standing"] >= (Standing.RETIRED if retired else Standing.ACTIVE)
            if projects is not None:
                is_wanted = np.zeros(len(self._projects), dtype=bool)
                is_wanted[[self._projects[name] for name in map(folded, projects) if name in self._projects]] = 1
                allowed &= is_wanted[labels["project"]]
            asked_for = [row for row in self._rows_of(also).values() if allowed[row]]
            rows = np.concatenate([asked_for, self._shortlist(np.flatnonzero(allowed), query)]).astype(np.intp)
            cosines, keys = self._cosines(rows, query), labels["key"][rows]
        order = np.argsort(-cosines)
        nearest = chains.first_of_each(map(int, keys[order]), counts_for, limit)
        wanted = np.isin(keys, [*nearest, *also])
        scaled = map(self.embedder.calibration.scaled, cosines[wanted].tolist())
        return dict(zip(keys[wanted].tolist(), scaled, strict=True))

    def discard(self, keys: Sequence[int]) -> None:
        with self._lock:
            self._labels["standing"][list(self._rows_of(keys).values())] = _NO_VECTOR

    def _shortlist(self, rows: Numbers, query: Vector) -> Numbers:
        """Return the rows whose signs differ least from the query's. Counting bits is far faster than multiplying."""
        count = max(_SHORTLIST, len(rows) // _SHORTLIST_SHARE)
        # Some other models' vectors all point one way, so that their signs say little.
        if len(rows) <= count or not self.embedder.calibration.is_default:
            return rows
        differences = np.zeros(self._used, dtype=np.uint16)
        for signs, wanted in zip(self._signs, _signs_of(query), strict=True):
            differences += np.bitwise_count(signs[: self._used] ^ wanted)
        return rows[np.argpartition(differences[rows].astype(np.int32), count)[:count]]

    def _cosines(self, rows: Numbers, query: Vector) -> Vector:
        products = np.empty(len(rows), dtype=np.float32)
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            products[part] = self._matrix[rows[part]].astype(np.float32) @ query
        products *= self._labels["scale"][rows]
        return products

    def _keys(self) -> Numbers:
        return self._labels["key"][: self._used]

    def _rows_of(self, keys: Sequence[int]) -> dict[int, int]:
        rows = np.flatnonzero(np.isin(self._keys(), keys))
        return dict(zip(self._keys()[rows].tolist(), rows.tolist(), strict=True))

    def _embedding(self, memory: Memory) -> Embedding:
        vector = self.embedder.note(passages(memory)).astype(np.float16)
        return Embedding(model=self.name, text_hash=memory.text_hash, vector=vector.tobytes())

    def _load(self, keys: list[int]) -> None:
        """Copy these memories' stored vectors into the matrix, and note those that have none."""
        fields = ("key", "project", "status", "replaced_by", "text_hash")
        memories = list(Memory.objects.filter(key__in=keys).values_list(*fields))
        found = Embedding.objects.filter(model=self.name, text_hash__in=[memory[-1] for memory in memories])
        stored = dict(found.values_list("text_hash", "vector"))
        with self._lock:
            rows = self._rows_of(keys)
            self._labels["standing"][list(rows.values())] = _NO_VECTOR
            self._reserve(len(keys) - len(rows))
            self._missing.difference_update(keys)
            for key, project, status, replaced_by, text_hash in memories:
                if text_hash not in stored:
                    self._missing.add(key)
                    continue
                vector = np.frombuffer(stored[text_hash], dtype=np.float16).astype(np.float32)
                scale = np.abs(vector).max() / 127
                if not scale:  # the model could not read the note
                    continue
                if key not in rows:
                    rows[key] = self._used
                    self._used += 1
                code = self._projects.setdefault(folded(project), len(self._projects))
                self._matrix[rows[key]] = np.rint(vector / scale)
                self._signs[:, rows[key]] = _signs_of(vector)
                self._labels[rows[key]] = key, code, standing_of(status, replaced_by), scale

    def _reserve(self, more: int) -> None:
        """Make room for so many more rows."""
        with self._lock:
            if self._used + more > len(self._matrix):
                added = more + self._used // 5 + _BATCH
                self._matrix = np.pad(self._matrix, [(0, added), (0, 0)])
                self._signs = np.pad(self._signs, [(0, 0), (0, added)])
                self._labels = np.concatenate([self._labels, np.zeros(added, dtype=_LABEL)])


def _signs_of(vector: Vector) -> Numbers:
    """Return a bit for each dimension, packed 64 to a number."""
    bits = np.zeros(64 * math.ceil(len(vector) / 64), dtype=bool)
    bits[: len(vector)] = vector > 0
    return np.packbits(bits).view(np.uint64)
