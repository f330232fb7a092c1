"""The commands, edits and MCP calls of each agent, as its hooks and its transcripts tell them. None is stored."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from itertools import chain
from pathlib import Path
from urllib.parse import unquote

from memories.checks import outcomes
from memories.checks.steps import Call, Step
from memories.system import git
from mining.models import CLAUDE_CODE
from mining.sources import codex, gemini
from mining.sources.records import Json, header_of, read_lines
from mining.sources.source import matching

_LONG_AGO = datetime.fromtimestamp(0, UTC)  # for a record that has no time
_CLAUDE_EDITORS = ("Edit", "MultiEdit", "Write", "NotebookEdit")


@dataclass(kw_only=True)
class ToolUse(Call):
    """A call in a transcript, whether or not it ran."""

    at: datetime = _LONG_AGO
    position: int = 0  # in its file, which orders the calls and turns of one moment
    branch: str = ""  # as the agent recorded it, which is that of the checkout in which the session started
    output: str = ""
    failed: bool = True  # or it has not ended
    refused: bool = False  # by the user

    def as_done(self, cwd: str) -> list[Step]:
        return [] if self.refused else outcomes.as_done(self, cwd, self.output, failed=self.failed)


def call_of(tool: str, arguments: Json, original: str = "") -> ToolUse:
    """Return what a tool of Claude Code or Gemini does. `original` is the text of a file that it writes afresh."""
    file = arguments.text("file_path", "notebook_path")
    if tool.startswith("mcp__"):
        return ToolUse(mcp_tool=tool, arguments=arguments.fields)
    if tool in ("Read", "read_file"):
        return ToolUse(reads=(file,))
    if file:
        changes = [(each.text("old_string"), each.text("new_string")) for each in (arguments, *arguments["edits"])]
        added = []
        for old, new in [*changes, (original, arguments.text("content", "new_source"))]:
            known = set(map(str.strip, old.splitlines()))
            added += [line for line in new.splitlines() if line.strip() not in known]
        return ToolUse(added={file: "\n".join(added)})
    in_background = tool == "Monitor" or any((arguments["run_in_background"], arguments["is_background"]))
    return ToolUse(command=arguments.text("command"), folder=arguments.text("dir_path"), in_background=in_background)


def added_by_patch(patch: str) -> str:
    return "\n".join(re.findall(r"(?m)^\+(.*)", patch))


def in_session(agent: str, path: Path) -> list[ToolUse]:
    """Return a session's calls in order. Raises OSError if its transcript cannot be read."""
    files, read = _READERS[agent]
    uses = {each.id: each for each in chain.from_iterable(map(read, files(path))) if each.shown}
    return sorted(uses.values(), key=lambda each: (each.at, each.position))


def _records(path: Path) -> Iterator[tuple[int, Json]]:
    for line in read_lines(path):
        for record in line.records:
            yield line.end, record


def _claude_files(path: Path) -> list[Path]:
    return [path, *path.with_suffix("").glob("subagents/**/agent-*.jsonl")]


def _claude_uses(path: Path) -> Iterator[ToolUse]:
    made: dict[str, tuple[int, Json, Json]] = {}
    answered: dict[str, tuple[Json, Json]] = {}
    for position, record in _records(path):
        for block in record["message"]["content"]:
            made[block.text("id")] = position, record, block
            answered[block.text("tool_use_id")] = record, block
    made.pop("", None)  # only calls have an id
    for id, (position, record, block) in made.items():
        answer, result = answered.get(id, (Json(), Json({"is_error": True})))
        use = call_of(block.text("name"), block["input"], answer["toolUseResult"].text("originalFile"))
        if use.edits and block.text("name") not in _CLAUDE_EDITORS:
            continue  # other tools take a file too, and no hook is asked about them
        use.at, use.position = record["timestamp"].time or _LONG_AGO, position
        use.id, use.folder = f"{id}@{use.at}", record.text("cwd")
        if record.text("gitBranch") not in git.NO_BRANCH:
            use.branch = record.text("gitBranch")
        use.output, use.failed = result.text("content"), bool(result["is_error"])
        use.in_background |= bool(answer["toolUseResult"]["backgroundTaskId"])
        use.refused = answer.text("toolDenialKind") == "user-rejected" or use.output.startswith("The user doesn't want")
        yield use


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
            use.id, use.folder = use.id or f"{path.name}@{position}", str(Path(folder, use.folder))
            use.at, use.position, use.branch = record["timestamp"].time or _LONG_AGO, position, branch
            yield use


def _codex_item(item: Json) -> ToolUse:
    status = item.text("status")
    use = ToolUse(id=item.text("id", "call_id"), failed=status in ("failed", "declined"), refused=status == "declined")
    match item.text("type"):
        case "CommandExecution":
            use.command, use.folder = codex.shell_line(item), unquote(item.text("cwd").removeprefix("file://"))
            use.output, use.failed = item.text("aggregated_output"), item.number("exit_code") != 0
        case "FileChange" | "patch_apply_end":
            use.added = {name: _added_in(change) for name, change in item["changes"].items()}
        case "McpToolCall":
            use.mcp_tool, use.arguments = f"mcp__{item.text('server')}__{item.text('tool')}", item["arguments"].fields
    return use


def _added_in(change: Json) -> str:
    return change.text("content") if change.text("type") == "add" else added_by_patch(change.text("unified_diff"))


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
            tool, result = call.text("name"), gemini.result_of(call)
            if named := re.fullmatch(r"(.+) \((.+) MCP Server\)", call.text("displayName")):
                tool = f"mcp__{named[2]}__{named[1]}"
            use = call_of(tool, call["args"], call["resultDisplay"].text("originalContent"))
            use.id, use.position = f"{message.text('id')}/{call.text('id')}", position
            use.at = call["timestamp"].time or message["timestamp"].time or _LONG_AGO
            use.failed = call.text("status") != "success"
            use.refused = call.text("status") == "cancelled" and "User denied" in result
            if use.command:
                use.output, use.failed = gemini.shell_output(result) or ("", True)
            yield use


_READERS = {
    CLAUDE_CODE: (_claude_files, _claude_uses),
    codex.Codex.agent: (_codex_files, _codex_uses),
    gemini.Gemini.agent: (_gemini_files, _gemini_uses),
}
