"""Codex CLI as a Source."""

from pathlib import Path

from mining.sources.codex import files
from mining.sources.codex.reader import CodexReader
from mining.sources.connected import ConnectedSource
from mining.sources.reader import Reader
from mining.sources.records import Record


class Codex(ConnectedSource):
    agent = "codex"
    name = "Codex"
    speaker = "Codex"
    patterns = files.PATTERNS

    def is_header(self, record: Record) -> bool:
        return record.get("type") == "session_meta"

    def session_id(self, path: Path) -> str:
        return files.session_id(path)

    def present_file(self, path: Path) -> Path:
        return files.parts_of(path)[-1]

    def reader(self, path: Path, position: int = 0) -> Reader:
        return CodexReader(path, position, {} if position else files.earlier_parts(path))
