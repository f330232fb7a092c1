"""Moved to `reader`, from where it should be imported."""

from collections.abc import Mapping
from pathlib import Path

from mining.sources import records
from mining.sources.reader import Source

__all__ = ["Source", "header_of"]


def header_of(path: Path) -> Mapping[str, object]:
    return records.header_of(path).fields
