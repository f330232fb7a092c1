"""Reading a Claude Code transcript by an allow-list. Anything unexpected is counted and skipped."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

from mining.models import Role
from mining.sources.claude import prompts
from mining.sources.claude.queue import Queue
from mining.sources.claude.rewinds import Exchange, Rewinds
from mining.sources.claude.tools import ToolCalls
from mining.sources.reader import Reader
from mining.sources.records import Record, blocks_in, object_at, parse_time, string_at, texts_in
from mining.sources.turns import Speech, Turn

_NOT_DIALOGUE = ("isMeta", "isCompactSummary", "isApiErrorMessage")
_BOOKKEEPING = {
    *("system", "summary", "progress", "last-prompt", "mode", "permission-mode", "worktree-state", "tag"),
    *("api-request", "api-request-blob", "api-request-shape", "api-request-route", "cost-state", "tools-used"),
    *("call-started", "declined-call", "atis-latch", "file-history-snapshot", "file-history-delta"),
    *("agent-name", "agent-setting", "agent-color"),
}
_OBSERVED = "<observed_from_primary_session>"  # how claude-mem hands a session to its observer


class ClaudeReader(Reader):
    def __init__(self, path: Path, position: int = 0) -> None:
        super().__init__(path, position)
        self._tools, self._queue, self._rewinds = ToolCalls(self), Queue(self), Rewinds(self)
        self._opened_at: datetime | None = None
        self._is_named = False
        self._branch = self._folder = ""

    def read(self, record: Record) -> Iterator[Turn]:
        self.cwd = self.cwd or string_at(record, "cwd")
        self._opened_at = self._opened_at or parse_time(record.get("timestamp"))
        if record.get("isSidechain"):
            return
        kind = string_at(record, "type")
        if kind not in ("user", "assistant", "attachment") or any(map(record.get, _NOT_DIALOGUE)):
            self._rewinds.place(record, is_prompt=False)
            self._note(kind, record)
            return
        speeches = self._speeches(kind, record)
        is_prompt = kind == "user" and _is_human(record) and not _results_in(record)
        exchange = self._rewinds.place(record, is_prompt=is_prompt and bool(speeches))
        if kind == "assistant":
            yield from self._queued(exchange, all=False)
        if speeches:
            yield from self._spoken(speeches, record, exchange)

    def held_back(self) -> Iterator[Turn]:
        return self._queued(self._rewinds.latest, all=True)

    def _note(self, kind: str, record: Record) -> None:
        """A record that holds no dialogue."""
        if kind == "queue-operation":
            self._queue.follow(record)
        elif kind == "custom-title":
            self.title, self._is_named = string_at(record, "customTitle"), True
        elif kind == "ai-title":
            self.title = self.title if self._is_named else string_at(record, "aiTitle")
        elif kind == "pr-link":
            self.pull_request = string_at(record, "prUrl")
        elif kind not in _BOOKKEEPING and not any(map(record.get, _NOT_DIALOGUE)):
            self.skip(f"of unknown type {kind[:30]!r}")

    def _speeches(self, kind: str, record: Record) -> list[Speech]:
        message = object_at(record, "message")
        if kind == "attachment":
            speeches = self._attached(object_at(record, "attachment"))
        elif not isinstance(message.get("content"), str | list):
            self.skip("broken")
            return []
        elif kind == "user":
            speeches = self._from_user(record)
        else:
            speeches = self._from_claude(message)
        return [speech for speech in speeches if speech.text.strip()]

    def _from_claude(self, message: Record) -> list[Speech]:
        if message.get("model") == "<synthetic>":
            return []
        speeches = [Speech(Role.ASSISTANT, "\n".join(texts_in(message["content"])))]
        for block in blocks_in(message["content"]):
            if block.get("type") == "tool_use":
                speeches += self._tools.called(block)
        return speeches

    def _from_user(self, record: Record) -> list[Speech]:
        content = record["message"]["content"]
        speeches = []
        if texts := texts_in(content):
            self._queue.recorded(content)
            self._note_who_prompts(record, texts)
            speeches += prompts.speeches_in(content, by_human=_is_human(record))
        for block in _results_in(record):
            speeches += self._tools.answered(block, record)
        return speeches

    def _attached(self, attachment: Record) -> list[Speech]:
        if attachment.get("type") == "hook_additional_context":
            self.was_told([text for text in texts_in(attachment.get("content")) if "memem" in text])
        if attachment.get("type") != "queued_command":
            return []
        self._queue.recorded(attachment.get("prompt"))
        by_human = attachment.get("commandMode") == "prompt" and _is_human(attachment)
        return prompts.speeches_in(attachment.get("prompt"), by_human=by_human)

    def _note_who_prompts(self, record: Record, texts: list[str]) -> None:
        entrypoint = string_at(record, "entrypoint") or string_at(record, "promptSource")
        if not entrypoint.startswith("sdk"):
            self.attended = self.attended or _is_human(record)
            return
        self.automated = True
        if any(_OBSERVED in text for text in texts):
            self.is_observer = True

    def _spoken(self, speeches: list[Speech], record: Record, exchange: Exchange) -> Iterator[Turn]:
        said_at = parse_time(record.get("timestamp"))
        self._note_copy(record, said_at)
        self._branch, self._folder = string_at(record, "gitBranch"), string_at(record, "cwd")
        if self._branch == "HEAD":  # outside git, or on no branch
            self._branch = ""
        return self._placed(speeches, string_at(record, "uuid"), said_at, exchange)

    def _note_copy(self, record: Record, said_at: datetime | None) -> None:
        """A fork's copy of a turn may still name the session that it was said in, or be older than the file."""
        named = {string_at(each, "sessionId") for each in (record, object_at(record, "forkedFrom"))}
        self.forked_from |= {*named, string_at(record, "session_id")} - {"", self.path.stem}
        is_older = said_at and self._opened_at and said_at < self._opened_at - timedelta(seconds=1)
        if is_older or self.forked_from:
            self.is_fork = True

    def _queued(self, exchange: Exchange, *, all: bool) -> Iterator[Turn]:
        for each in self._queue.release(all=all):
            yield from self._placed(prompts.speeches_in(each.text, by_human=True), each.uuid, each.said_at, exchange)

    def _placed(self, said: list[Speech], uuid: str, said_at: datetime | None, exchange: Exchange) -> Iterator[Turn]:
        for turn in self.turns(said, uuid=uuid, said_at=said_at, branch=self._branch, cwd=self._folder):
            exchange.add(turn)
            yield turn


def _is_human(record: Record) -> bool:
    return object_at(record, "origin").get("kind") in (None, "human")


def _results_in(record: Record) -> list[Record]:
    blocks = blocks_in(object_at(record, "message").get("content"))
    return [block for block in blocks if block.get("type") == "tool_result"]
