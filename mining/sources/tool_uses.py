"""The commands, edits and MCP calls in each agent's transcripts, its subagents' included. They are never stored."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import lru_cache
from itertools import chain
from pathlib import Path
from urllib.parse import unquote

from memories.checks import steps
from memories.checks.steps import added_lines
from memories.system import git
from mining.models import CLAUDE_CODE
from mining.sources import codex, gemini
from mining.sources.reader import matching
from mining.sources.records import Json, header_of, read_lines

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
    uses = {each.id: each for each in chain.from_iterable(map(read, files(path)))}
    return sorted(uses.values(), key=lambda each: (each.at, each.position))


def _records(path: Path) -> Iterator[tuple[int, Json]]:
    for line in read_lines(path):
        for record in line.records:
            yield line.end, record


def _added_by(arguments: Json, original: str = "") -> dict[str, str]:
    """Return an edit's file with its new lines. `original` is the text that a whole new one replaces."""
    lines = [added_lines(each.text("old_string"), each.text("new_string")) for each in (arguments, *arguments["edits"])]
    lines += [added_lines(original, arguments.text("content")), arguments.text("new_source")]
    return {arguments.text("file_path", "notebook_path"): "\n".join(lines)}


def _claude_files(path: Path) -> list[Path]:
    return [path, *path.with_suffix("").glob("subagents/**/agent-*.jsonl")]


def _claude_uses(path: Path) -> Iterator[ToolUse]:
    """Yield each call when it is made, and again with its result."""
    waiting: dict[str, tuple[ToolUse, Json]] = {}
    for position, record in _records(path):
        for block in record["message"]["content"]:
            if use := _claude_use(block):
                branch, at = record.text("gitBranch"), record["timestamp"].time or _LONG_AGO
                use = replace(use, id=f"{use.id}@{at}", at=at, position=position, folder=record.text("cwd"))
                use = replace(use, branch="" if branch in git.NO_BRANCH else branch)
                waiting[block.text("id")] = use, block["input"]
                yield use
            elif block.text("tool_use_id") in waiting:
                use, arguments = waiting.pop(block.text("tool_use_id"))
                output, outcome = block.text("content"), record["toolUseResult"]
                is_refusal = record.text("toolDenialKind") == "user-rejected" or output.startswith(
                    "The user doesn't want"
                )
                yield replace(
                    use,
                    added=_added_by(arguments, outcome.text("originalFile")) if use.added else {},
                    output=output,
                    failed=bool(block["is_error"] or outcome["backgroundTaskId"]),
                    refused=bool(block["is_error"]) and is_refusal,
                )


def _claude_use(call: Json) -> ToolUse | None:
    id, tool, arguments = call.text("id"), call.text("name"), call["input"]
    if tool.startswith("mcp__"):
        return ToolUse(id=id, mcp_tool=tool, arguments=arguments.fields)
    if tool in ("Bash", "PowerShell", "Monitor"):
        return ToolUse(id=id, command=arguments.text("command"))
    if tool in ("Edit", "MultiEdit", "Write", "NotebookEdit"):
        return ToolUse(id=id, added=_added_by(arguments))
    return None


def _codex_files(path: Path) -> list[Path]:
    """Return the session's parts and its subagents' files, which lie among the rollouts that began after it."""
    source = codex.Codex()
    files, family = source.files_with(path), {source.session_id(path)}
    for other in sorted(matching(codex.home_of(path), source.patterns), key=lambda each: each.name):
        if other.name > files[0].name:
            id, parent = _codex_lineage(other)
            if parent and parent in family:
                family.add(id)
                files.append(other)
    return files


@lru_cache(maxsize=20_000)
def _codex_lineage(path: Path) -> tuple[str, str]:
    header = header_of(path)["payload"]
    return header.text("id"), header["source"]["subagent"]["thread_spawn"].text("parent_thread_id")


def _codex_uses(path: Path) -> Iterator[ToolUse]:
    header = header_of(path)["payload"]
    folder, branch = header.text("cwd"), header["git"].text("branch")
    calls: dict[str, Json] = {}
    has_command_items = False  # an older file has its commands only as the model saw them
    for position, record in _records(path):
        kind, payload, use = record.text("type"), record["payload"], None
        if kind == "turn_context":
            folder = payload.text("cwd")
        elif kind == "event_msg":
            use = _codex_item(payload["item"] or payload)
            has_command_items |= payload["item"].text("type") == "CommandExecution"
        elif payload.text("name") in codex.SHELL_TOOLS:
            calls[payload.text("call_id")] = Json.parse(payload.text("arguments"))
        elif payload.text("call_id") in calls and not has_command_items:
            use = _codex_call(calls.pop(payload.text("call_id")), payload)
        if use:
            use = replace(use, id=use.id or f"{path.name}@{position}", folder=str(Path(folder, use.folder)))
            yield replace(use, at=record["timestamp"].time or _LONG_AGO, position=position, branch=branch)


def _codex_item(item: Json) -> ToolUse | None:
    status = item.text("status")
    use = ToolUse(id=item.text("id", "call_id"), failed=status in ("failed", "declined"), refused=status == "declined")
    match item.text("type"):
        case "CommandExecution":
            folder, output = unquote(item.text("cwd").removeprefix("file://")), item.text("aggregated_output")
            failed = item.number("exit_code") != 0
            return replace(use, command=codex.shell_line(item), folder=folder, output=output, failed=failed)
        case "FileChange" | "patch_apply_end":
            return replace(use, added={name: _added_in(change) for name, change in item["changes"].items()})
        case "McpToolCall":
            tool = f"mcp__{item.text('server')}__{item.text('tool')}"
            return replace(use, mcp_tool=tool, arguments=item["arguments"].fields)
    return None


def _added_in(change: Json) -> str:
    if change.text("type") == "add":
        return change.text("content")
    return "\n".join(re.findall(r"(?m)^\+(.*)", change.text("unified_diff")))


def _codex_call(arguments: Json, result: Json) -> ToolUse:
    output, status = codex.command_result(result.text("output"))
    return ToolUse(
        id=result.text("call_id"),
        command=codex.shell_line(arguments),
        folder=arguments.text("workdir"),
        output=output,
        failed=status != 0,
        refused=status is None and "rejected by user" in result.text("output"),
    )


def _gemini_files(path: Path) -> list[Path]:
    source = gemini.Gemini()
    return [*source.files_with(path), *(path.parent / source.session_id(path)).glob("**/*.jsonl")]


def _gemini_uses(path: Path) -> Iterator[ToolUse]:
    """Yield a call each time that its message is written, the last time with its result."""
    records = enumerate(gemini.whole_file(path)["messages"]) if path.suffix == ".json" else _records(path)
    for position, message in records:
        for call in message["toolCalls"]:
            tool, arguments, result = call.text("name"), call["args"], gemini.result_of(call)
            use = ToolUse(
                id=f"{message.text('id')}/{call.text('id')}",
                at=call["timestamp"].time or message["timestamp"].time or _LONG_AGO,
                position=position,
                failed=call.text("status") != "success",
                refused=call.text("status") == "cancelled" and "User denied" in result,
            )
            if tool == "run_shell_command":
                output, failed = gemini.shell_output(result) or ("", True)
                command, folder = arguments.text("command"), arguments.text("dir_path")
                yield replace(use, command=command, folder=folder, output=output, failed=failed)
            elif tool in ("replace", "write_file"):
                yield replace(use, added=_added_by(arguments, call["resultDisplay"].text("originalContent")))
            elif named := re.fullmatch(r"(.+) \((.+) MCP Server\)", call.text("displayName")):
                yield replace(use, mcp_tool=f"mcp__{named[2]}__{named[1]}", arguments=arguments.fields)


_READERS = {
    CLAUDE_CODE: (_claude_files, _claude_uses),
    codex.Codex.agent: (_codex_files, _codex_uses),
    gemini.Gemini.agent: (_gemini_files, _gemini_uses),
}
