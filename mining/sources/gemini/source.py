"""Gemini CLI as a Source."""

import glob
from pathlib import Path

from mining.sources.connected import ConnectedSource, header_of
from mining.sources.gemini.reader import GeminiReader, WholeFileReader, whole_file
from mining.sources.reader import Reader
from mining.sources.records import Record, string_at


class Gemini(ConnectedSource):
    agent = "gemini"
    name = "Gemini CLI"
    speaker = "Gemini"
    patterns = ("tmp/*/chats/session-*.jsonl", "tmp/*/chats/session-*.json")  # subagents' are a folder further down

    def is_header(self, record: Record) -> bool:
        return "sessionId" in record and "projectHash" in record

    def session_id(self, path: Path) -> str:
        header = whole_file(path) if path.suffix == ".json" else header_of(path)
        return "" if header.get("kind") == "subagent" else string_at(header, "sessionId")[:200] or path.stem

    def files_with(self, path: Path) -> list[Path]:
        id = self.session_id(path)
        named_alike = path.parent.glob(f"session-*-{glob.escape(id[:8])}.json*")
        return [path, *(each for each in named_alike if each != path and self.session_id(each) == id)]

    def present_file(self, files: list[Path]) -> Path:
        """Resuming a session leaves a stub beside its file, and turns an older `.json` into a `.jsonl`."""
        return max(files, key=lambda file: (file.suffix == ".jsonl", file.stat().st_size))

    def reader(self, path: Path, position: int = 0) -> Reader:
        return WholeFileReader(path) if path.suffix == ".json" else GeminiReader(path, position)
