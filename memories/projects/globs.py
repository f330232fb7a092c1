"""The folders that MEMEM_EXCLUDE names."""

import os
import unicodedata
from fnmatch import fnmatchcase
from pathlib import Path

from django.conf import settings


def cover(folder: Path) -> bool:
    """Whether a glob matches this folder or one above it, by path or by name, in any case or Unicode form."""
    patterns = [_folded(os.path.expanduser(each).removesuffix("/**").rstrip("/")) for each in settings.MEMEM.exclude]  # noqa: PTH111
    if not patterns:
        return False
    paths = {folder, Path(os.path.realpath(folder))} if folder.is_absolute() else {folder}
    names = {_folded(form) for path in paths for each in (path, *path.parents) for form in (str(each), each.name)}
    return any(fnmatchcase(name, pattern) for name in names for pattern in patterns)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text.casefold())
