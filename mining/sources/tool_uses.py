"""The commands, edits and MCP calls in each agent's transcripts, its subagents' included. They are never stored."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from urllib.parse import unquote

from pydantic import AliasPath, Field

from memories.checks import steps
from memories.checks.steps import added_lines
from memories.system import git
from mining.models import CLAUDE_CODE
from mining.sources import codex, gemini
from mining.sources.claude_records import Texts
from mining.sources.records import (
    Blocks,
    CamelCaseRecord,
    JsonRecord,
    Timestamp,
    open_transcript,
    parse_time,
    read_lines,
    text_of,
)
from mining.sources.source import matching

_LONG_AGO = datetime.fromtimestamp(0, UTC)  # for a record that has no time


@dataclass(frozen=True, kw_only=True)
class ToolUse:
    """A call that the agent made, whether or not it ran."""

    id: str
    at: datetime = _LONG_AGO
    position: int = 0  # in its file, which orders the calls and turns of one moment
    folder: str = ""  # empty for the session's own
    branch: str = ""  # as the agent recorded it, which is that of the checkout in which the session started
    command: str = ""
    added: Mapping[str, str] = field(default_factory=dict)  # by each file that it edits, the new lines
    mcp_tool: str = ""
    arguments: Mapping[str, object] = field(default_factory=dict)
    output: str = ""
    failed: bool = True  # or its end is not known
    refused: bool = False  # by the user

    @property
    def took_effect(self) -> bool:
        """A command that failed may still have changed files."""
        return not (self.refused or (self.added and self.failed))

    def as_steps(self, cwd: str) -> list[steps.Step]:
        folder = Path(cwd, self.folder)
        if self.mcp_tool:
            return [steps.of_mcp_call(self.mcp_tool, self.arguments, folder)]
        edits = [steps.of_edit(name, added, folder) for name, added in self.added.items()]
        return edits or steps.of_line(self.command, folder)


def in_session(agent: str, path: Path) -> list[ToolUse]:
    """Return a session's calls in order. Raises OSError if its transcript cannot be read."""
    files, read = _READERS[agent]
    uses = {each.id: each for file in files(path) for each in read(file)}
    return sorted(uses.values(), key=lambda each: (each.at, each.position))


def _records(path: Path) -> Iterator[tuple[int, Mapping[str, object]]]:
    with open_transcript(path) as file:
        for line in read_lines(file):
            yield from ((line.end, fields) for fields in line.records)


class _Replacement(JsonRecord):
    old_string: str = ""
    new_string: str = ""


class _Arguments(_Replacement):
    """Those of Claude Code's and Gemini's shell and editors."""

    command: str = ""
    dir_path: str = ""
    file_path: str = ""
    notebook_path: str = ""
    content: str = ""
    new_source: str = ""
    edits: Blocks[_Replacement] = ()

    def added(self, original: str = "") -> dict[str, str]:
        """Return an edit's file with its new lines. `original` is the text that a whole new one replaces."""
        lines = [added_lines(each.old_string, each.new_string) for each in (self, *self.edits)]
        lines += [added_lines(original, self.content), self.new_source]
        return {self.file_path or self.notebook_path: "\n".join(lines)}


# Claude Code


class _ClaudeBlock(JsonRecord):
    type: str = ""
    id: str = ""
    name: str = ""
    input: dict[str, object] = Field(default_factory=dict)
    tool_use_id: str = ""
    is_error: bool = False
    content: Texts = ()


class _ClaudeRecord(CamelCaseRecord):
    timestamp: Timestamp = None
    cwd: str = ""
    git_branch: str = ""
    tool_denial_kind: str = ""
    blocks: Blocks[_ClaudeBlock] = Field(default=(), validation_alias=AliasPath("message", "content"))
    original_file: str = Field(default="", validation_alias=AliasPath("toolUseResult", "originalFile"))
    task_id: str = Field(default="", validation_alias=AliasPath("toolUseResult", "backgroundTaskId"))


def _claude_files(path: Path) -> list[Path]:
    return [path, *path.with_suffix("").glob("subagents/**/agent-*.jsonl")]


def _claude_uses(path: Path) -> Iterator[ToolUse]:
    """Yield each call when it is made, and again with its result."""
    waiting: dict[str, tuple[ToolUse, _Arguments]] = {}
    for position, fields in _records(path):
        if "message" not in fields:
            continue
        record = _ClaudeRecord.model_validate(fields)
        for block in record.blocks:
            if block.type == "tool_use" and (use := _claude_use(block)):
                branch = "" if record.git_branch in git.NO_BRANCH else record.git_branch
                at = parse_time(record.timestamp) or _LONG_AGO
                use = replace(use, id=f"{use.id}@{at}", at=at, position=position, folder=record.cwd, branch=branch)
                waiting[block.id] = use, _Arguments.model_validate(block.input)
                yield use
            elif block.tool_use_id in waiting:
                use, arguments = waiting.pop(block.tool_use_id)
                output = "\n".join(block.content)
                is_refusal = record.tool_denial_kind == "user-rejected" or output.startswith("The user doesn't want")
                yield replace(
                    use,
                    added=arguments.added(record.original_file) if use.added else {},
                    output=output,
                    failed=block.is_error or bool(record.task_id),
                    refused=block.is_error and is_refusal,
                )


def _claude_use(call: _ClaudeBlock) -> ToolUse | None:
    if call.name.startswith("mcp__"):
        return ToolUse(id=call.id, mcp_tool=call.name, arguments=call.input)
    if call.name in ("Bash", "PowerShell", "Monitor"):
        return ToolUse(id=call.id, command=_Arguments.model_validate(call.input).command)
    if call.name in ("Edit", "MultiEdit", "Write", "NotebookEdit"):
        return ToolUse(id=call.id, added=_Arguments.model_validate(call.input).added())
    return None


# Codex


class _FileChange(JsonRecord):
    unified_diff: str = ""
    content: str = ""
    type: str = ""

    @property
    def added(self) -> str:
        return self.content if self.type == "add" else "\n".join(re.findall(r"(?m)^\+(.*)", self.unified_diff))


class _CodexItem(codex.CodexItem):
    id: str = ""
    call_id: str = ""
    cwd: str = ""
    arguments: dict[str, object] = Field(default_factory=dict)


class _CodexArguments(codex.CallArguments):
    workdir: str = ""


class _Parent(JsonRecord):
    id: str = Field(default="", validation_alias=AliasPath("subagent", "thread_spawn", "parent_thread_id"))


def _codex_files(path: Path) -> list[Path]:
    """Return the session's parts and its subagents' files, which lie among the rollouts that began after it."""
    source = codex.Codex()
    files = source.files_with(path)
    home = next((each.parent for each in path.parents if each.name in ("sessions", "archived_sessions")), None)
    family = {source.session_id(path)}
    for other in sorted(matching(home, source.patterns) if home else [], key=lambda each: each.name):
        if other.name > files[0].name:
            id, parent = _codex_lineage(other)
            if parent and parent in family:
                family.add(id)
                files.append(other)
    return files


@lru_cache(maxsize=20_000)
def _codex_lineage(path: Path) -> tuple[str, str]:
    meta = codex.SessionMeta.of(path)
    return meta.id, _Parent.model_validate(meta.source).id


def _codex_uses(path: Path) -> Iterator[ToolUse]:
    meta = codex.SessionMeta.of(path)
    folder = meta.cwd
    calls: dict[str, codex.ResponseItem] = {}
    as_items: list[ToolUse] = []
    as_calls: list[ToolUse] = []  # an older file has its commands only as the model saw them
    for position, fields in _records(path):
        record, payload = codex.RolloutRecord.model_validate(fields), fields.get("payload")
        use, found = None, as_items
        if record.type == "turn_context":
            folder = record.payload.cwd or folder
        elif record.type == "event_msg" and isinstance(payload, dict):
            use = _codex_item(_CodexItem.model_validate(payload.get("item", payload)))
        elif record.type == "response_item":
            item = codex.ResponseItem.model_validate(payload)
            if item.type == "function_call" and item.name in codex.SHELL_TOOLS:
                calls[item.call_id] = item
            elif item.call_id in calls:
                use, found = _codex_call(calls.pop(item.call_id), text_of(item.output)), as_calls
        if use:
            at = parse_time(record.timestamp) or _LONG_AGO
            placed = replace(use, at=at, position=position, folder=str(Path(folder, use.folder)))
            found.append(replace(placed, id=use.id or f"{path.name}@{position}", branch=meta.git.branch))
    yield from as_items
    if not any(each.command for each in as_items):
        yield from as_calls


def _codex_item(item: _CodexItem) -> ToolUse | None:
    use = ToolUse(
        id=item.id or item.call_id, failed=item.status in ("failed", "declined"), refused=item.status == "declined"
    )
    if item.type == "CommandExecution" and item.command:
        folder = unquote(item.cwd.removeprefix("file://"))
        return replace(
            use, command=item.command, folder=folder, output=item.aggregated_output, failed=item.exit_code != 0
        )
    if item.type in ("FileChange", "patch_apply_end"):
        return replace(use, added={name: _FileChange.model_validate(each).added for name, each in item.changes.items()})
    if item.type == "McpToolCall":
        return replace(use, mcp_tool=f"mcp__{item.server}__{item.tool}", arguments=item.arguments)
    return None


def _codex_call(call: codex.ResponseItem, result: str) -> ToolUse:
    arguments, wrapped = _CodexArguments.from_json(call.arguments), codex.CallOutput.from_json(result)
    head, _, output = result.partition("\nOutput:\n")
    exited = codex.EXIT_CODE.search(head)
    return ToolUse(
        id=call.call_id,
        command=arguments.cmd or arguments.command,
        folder=arguments.workdir,
        output=wrapped.output or output,
        failed=(int(exited[1]) if exited else wrapped.metadata.exit_code) != 0,
        refused="rejected by user" in head,
    )


# Gemini CLI


class _GeminiCall(gemini.GeminiCall):
    arguments: dict[str, object] = Field(default_factory=dict, validation_alias=AliasPath("args"))
    display_name: str = Field(default="", validation_alias=AliasPath("displayName"))
    original: str = Field(default="", validation_alias=AliasPath("resultDisplay", "originalContent"))
    timestamp: Timestamp = None


class _GeminiMessage(CamelCaseRecord):
    id: str = ""
    timestamp: Timestamp = None
    tool_calls: Blocks[_GeminiCall] = ()


def _gemini_files(path: Path) -> list[Path]:
    source = gemini.Gemini()
    return [*dict.fromkeys(source.files_with(path)), *(path.parent / source.session_id(path)).glob("**/*.jsonl")]


def _gemini_uses(path: Path) -> Iterator[ToolUse]:
    """Yield a call each time that its message is written, the last time with its result."""
    records = _records(path)
    if path.suffix == ".json":
        records = enumerate(gemini.WholeSession.model_validate(gemini.whole_file(path).first).messages or [])
    for position, fields in records:
        message = _GeminiMessage.model_validate(fields)
        for call in message.tool_calls:
            use = ToolUse(
                id=f"{message.id}/{call.id}",
                at=parse_time(call.timestamp or message.timestamp) or _LONG_AGO,
                position=position,
                failed=call.status != "success",
                refused=call.status == "cancelled" and "User denied" in call.output,
            )
            arguments = _Arguments.model_validate(call.arguments)
            if call.name == "run_shell_command":
                output, failed = gemini.shell_output(call.output) or ("", True)
                yield replace(use, command=arguments.command, folder=arguments.dir_path, output=output, failed=failed)
            elif call.name in ("replace", "write_file"):
                yield replace(use, added=arguments.added(call.original))
            elif named := re.fullmatch(r"(.+) \((.+) MCP Server\)", call.display_name):
                yield replace(use, mcp_tool=f"mcp__{named[2]}__{named[1]}", arguments=call.arguments)


_READERS = {
    CLAUDE_CODE: (_claude_files, _claude_uses),
    codex.Codex.agent: (_codex_files, _codex_uses),
    gemini.Gemini.agent: (_gemini_files, _gemini_uses),
}
