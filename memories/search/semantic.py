"""Whether this process can search by meaning. Without the model, search is by keyword and says why."""

import importlib.util
import logging
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from django.conf import settings
from django.db.models import Exists, OuterRef

from memories.models import Embedding, EmbeddingFailure, Memory
from memories.safety.redaction import clean
from memories.search import model_files
from memories.system import processes, state

if TYPE_CHECKING:
    from memories.search.vectors import VectorIndex

logger = logging.getLogger(__name__)

DOWNLOAD_SECONDS = 600
_PACKAGES = ("numpy", "onnxruntime", "tokenizers", "huggingface_hub")

_indexes: dict[tuple[Path, str], "VectorIndex"] = {}
_loading = False


@dataclass(frozen=True)
class SearchState:
    semantic: Literal["on", "off", "loading"]
    pending: int = 0  # memories that still lack a vector
    reason: str = ""
    failed: bool = False  # as opposed to not wanted, or not fetched yet


def index() -> "VectorIndex | None":
    """Return the vectors, if this process has loaded them. It never waits."""
    return _indexes.get(_identity()) if settings.MEMEM.semantic else None


def start(*, download: bool = False, embed: int | None = 0) -> "VectorIndex | None":
    """Load the model if it can be had, catch up with the mirror, and make up to `embed` missing vectors."""
    if not settings.MEMEM.semantic or not (found := index() or _open(download)):
        return None

    found.load()
    _indexes[_identity()] = found
    found.embed_missing(embed)
    return found


def describe(*, serving: bool = False) -> SearchState:
    """Say whether search by meaning is on, and if not, why. A process that is `serving` is about to load it."""
    if not settings.MEMEM.semantic:
        return SearchState("off", reason="MEMEM_SEMANTIC is 0")
    if found := index():
        return SearchState("on", _count_missing(since=found.revision) + found.pending)
    if not _is_installed():
        failed = (Path(sys.prefix) / ".skipped-semantic").exists()
        return SearchState("off", reason="the extra `semantic` is not installed", failed=failed)
    failure = EmbeddingFailure.objects.filter(model=settings.MEMEM.embedding_model).first()
    if failure and not _loading:
        return SearchState("off", reason=failure.reason, failed=True)
    if serving:
        return SearchState("loading", _count_missing(), "the embedding model is on its way")
    if model_files.locate(_folder()):
        return SearchState("on", _count_missing())
    return SearchState("off", reason="the embedding model is not downloaded yet")


def is_wanted() -> bool:
    return bool(settings.MEMEM.semantic) and _is_installed()


def drop_unused_vectors() -> None:
    Embedding.objects.exclude(text_hash__in=Memory.objects.values("text_hash")).delete()


def _identity() -> tuple[Path, str]:
    return settings.MEMEM.dir, settings.MEMEM.embedding_model


def _is_local() -> bool:
    return str(settings.MEMEM.embedding_model).startswith(("/", "~"))


def _folder() -> Path:
    name: str = settings.MEMEM.embedding_model
    return Path(name).expanduser() if _is_local() else state.path("models") / name.replace("/", "--")


def _is_installed() -> bool:
    importlib.invalidate_caches()  # the plugin adds the extra while the server runs
    return not (Path(sys.prefix) / ".installing").exists() and all(map(importlib.util.find_spec, _PACKAGES))


def _open(download: bool) -> "VectorIndex | None":
    global _loading
    if not _is_installed() or not (download or _is_local() or model_files.locate(_folder())):
        return None
    name, _loading = settings.MEMEM.embedding_model, True
    try:
        files = model_files.locate(_folder()) or _download()
        from memories.search.embedder import Embedder
        from memories.search.vectors import VectorIndex

        found = VectorIndex(name, Embedder(*files))
        if not found.embedder.calibration.is_useful:
            raise ValueError("it does not tell related texts from unrelated ones")
    except Exception as error:  # noqa: BLE001  onnxruntime's errors share no base; search goes on by keyword
        logger.warning("The embedding model cannot be loaded: %s", error)
        EmbeddingFailure(name, clean(f"the embedding model cannot be loaded: {error}")[:300]).save()
        return None
    finally:
        _loading = False
    for failure in EmbeddingFailure.objects.filter(model=name):  # deleting none would still wait for the write lock
        failure.delete()
    return found


def _download() -> tuple[Path, Path]:
    """Fetch the model in a process of its own, which has a deadline and takes its HTTP client with it."""
    if not _is_local():
        command = [sys.executable, "-I", model_files.__file__, settings.MEMEM.embedding_model, str(_folder())]
        with state.lock("download"):
            done = processes.run(command, timeout=DOWNLOAD_SECONDS)
        if done.returncode:
            raise subprocess.SubprocessError(f"the download failed ({processes.last_line(done.stderr)})")
    if not (files := model_files.locate(_folder())):
        raise FileNotFoundError(f"{_folder()} lacks model.onnx or tokenizer.json")
    return files


def _count_missing(since: int = -1) -> int:
    stored = Embedding.objects.filter(model=settings.MEMEM.embedding_model, text_hash=OuterRef("text_hash"))
    return Memory.objects.filter(~Exists(stored), revision__gt=since).count()
