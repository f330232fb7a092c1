"""Codex CLI as a Source."""

from pathlib import Path

from mining.sources.codex import rollouts
from mining.sources.codex.reader import CodexReader
from mining.sources.connected import ConnectedSource
from mining.sources.reader import Reader
from mining.sources.records import Record


class Codex(ConnectedSource):
    agent = "codex"
    name = "Codex"
    speaker = "Codex"
    patterns = rollouts.PATTERNS

    def is_header(self, record: Record) -> bool:
        return record.get("type") == "session_meta"

    def session_id(self, path: Path) -> str:
        return rollouts.session_id(path)

    def files_with(self, path: Path) -> list[Path]:
        return rollouts.parts_of(path)

    def present_file(self, files: list[Path]) -> Path:
        return max(files, key=lambda file: file.name)  # which starts with the time

    def reader(self, path: Path, position: int = 0) -> Reader:
        return CodexReader(path, position, {} if position else rollouts.earlier_parts(path))
