"""Gemini CLI as a Source: its session files, and how one is read.

A message is written again as its tools progress. `$patch` follows the model's context and not what was said, so it
is not applied.
"""

import glob
import hashlib
import html
import math
import re
from collections.abc import Iterable, Iterator
from datetime import timedelta
from functools import lru_cache
from pathlib import Path

from mining.models import Role, Session, TurnKind
from mining.sources.failed_commands import CommandLine
from mining.sources.reader import PromptExchange, Reader
from mining.sources.records import BROKEN, Json, JsonLine, header_of, tail_of
from mining.sources.source import Source
from mining.sources.turns import NOT_TYPED, Turn, slash_command, split_prompt

MAX_WHOLE_FILE_BYTES = 50_000_000

_KNOWN_PARTS = {"text", "functionResponse", "functionCall", "inlineData", "fileData"}
_AFTER_SUMMARY = "Got it. Thanks for the additional context!"
_EDITS = ("replace", "write_file")
_FEEDBACK = re.compile(r"(?s)Plan rejected\. User feedback: (.*?)(?:\n\nThe plan is stored at|\Z)")
_HOOK_CONTEXT = re.compile(r"<hook_context>([^<]*)</hook_context>")  # Gemini escapes any "<" inside
_ATTACHMENTS = "\n--- Content from referenced files ---"
_MACHINE_TEXT = re.compile(
    r"\[System: You |Background execution update:|System: Please continue\.|System: Potential loop|Please continue\.\Z"
    r"|I ran the following shell command:|Here is the user's editor context|Here is a summary of changes in the"
)
_BLOCKED = "Agent execution blocked: "  # before a hook's reason, which then comes as a prompt
_AT_ONCE = timedelta(seconds=3)  # less than it takes to read that and type
_QUOTED_PATH = re.compile(r'"(/[^"\n]{1,500})"')
_HINT = re.compile(r"(?s)\AUser (?:steering update|hints):\n<user_input>\n(.*)\n</user_input>.*")  # typed mid-turn
_SLASH_COMMAND = re.compile(r"(?s)(/[\w:.-]{1,80})(?:\s+|$)(.*)")
_REPORT = re.compile(r"(?s)Subagent .*?\nTermination Reason: GOAL\n")
_UNTRUSTED = re.compile(r"(?s)\A<untrusted_context>\n(.*)\n</untrusted_context>.*")
_STOPPED = re.compile(r"Tool execution (?:blocked|denied|for )|Agent execution stopped")  # by a hook or a policy
# It goes on with the call's arguments, and ends with the server's answer as JSON.
_MCP_ERROR = re.compile(r"(?s)MCP tool '[^']*' reported tool error.* with response: (\[.*\])")
_JSON_TEXT = re.compile(r'"text":("(?:[^"\\]|\\.)*")')
_FOOTER = re.compile(r"(?:Exit Code|Signal|Background PIDs|Process Group PGID): .*|Error: \(none\)")
_FAILED = re.compile(r"Exit Code: -?[1-9]\d*")


class Gemini(Source):
    agent = "gemini"
    name = "Gemini CLI"
    speaker = "Gemini"
    patterns = ("tmp/*/chats/session-*.jsonl", "tmp/*/chats/session-*.json")  # subagents' are a folder further down

    def wrote(self, path: Path) -> bool:
        return header_of(path).fields.keys() >= {"sessionId", "projectHash"}

    def session_id(self, path: Path) -> str:
        header = whole_file(path) if path.suffix == ".json" else header_of(path)
        return "" if header.text("kind") == "subagent" else header.text("sessionId")[:200] or path.stem

    def rank(self, path: Path) -> tuple[bool, bool, float]:
        was_converted = path.suffix == ".json" and path.with_suffix(".jsonl").exists()
        return not was_converted, _has_turns(path, path.stat().st_size), path.stat().st_mtime

    def files_with(self, path: Path) -> list[Path]:
        """Resuming a session leaves a stub beside its file, goes on in a second one, or turns `.json` into `.jsonl`."""
        id = self.session_id(path)
        named_alike = {path, *path.parent.glob(f"session-*-{glob.escape(id[:8])}.json*")}
        return list({each.stem: each for each in sorted(named_alike) if self.session_id(each) == id}.values())

    def reader(self, path: Path, position: int = 0) -> Reader:
        if position and path.suffix != ".json":
            return GeminiReader(path, position)
        return GeminiReader(path, 0, [file for file in self.files_with(path) if file.stem != path.stem])


@lru_cache(maxsize=2000)
def _has_turns(path: Path, size: int) -> bool:
    return any(GeminiReader(path))


def whole_file(path: Path) -> Json:
    """Return a session of an older version, which is one JSON object that is written anew after each message."""
    return Json.parse(_text_in(path))


def _text_in(file: Path) -> str:
    return tail_of(file, MAX_WHOLE_FILE_BYTES).decode("utf-8-sig", "replace").strip()


class GeminiReader(Reader):
    def __init__(self, path: Path, position: int = 0, earlier_files: Iterable[Path] = ()) -> None:
        super().__init__(path, position)
        self.cwd = self._folder = _project_root(path)
        self.earlier_files = list(earlier_files)
        self._session = ""
        self._block = Json()  # the latest notice that a hook has blocked something
        self._is_copying = False  # compression writes its summary, and then the latest turns again under new ids
        self._seen: set[str] = set()  # messages, and tool calls that have ended
        self._before: dict[str, PromptExchange] = {}  # what each prompt follows, by its message's id and by its words

    def __iter__(self) -> Iterator[Turn]:
        if header_of(self.path).text("kind") == "subagent":
            return iter(())
        if self.path.suffix != ".json":
            return super().__iter__()
        size, session = self.path.stat().st_size, whole_file(self.path)
        is_sound = isinstance(session["messages"].value, list)
        problem = "" if is_sound else f"{BROKEN}, or over {MAX_WHOLE_FILE_BYTES // 10**6} MB"
        return self._read_line(JsonLine(size, records=[session, *session["messages"]], problem=problem))

    def read(self, record: Json) -> Iterator[Turn]:
        kind, id = record.text("type"), record.text("id")
        if kind not in ("user", "gemini") or record.fields.keys() & {"model", "displayContent"}:
            self._is_copying = False
        if kind in ("user", "gemini") and not self.cwd and self.path.parent.name == "chats":
            self.skipped["of a project whose folder is not recorded, and so might be excluded"] += 1
        elif kind in ("user", "gemini") and id and _is_readable(record):
            yield from self._message(id, record)
        elif kind in ("info", "warning", "error"):
            self._seen.add(id)
            self._block = record if record.text("content").startswith(_BLOCKED) else self._block
        elif target := record.text("$rewindTo"):
            # A step back to anything but a prompt is Gemini's own, over a call that was refused.
            self.needs_whole_file |= target not in self._seen
            if target in self._before:
                self.go_back_to(self._before[target])
        elif "sessionId" in record:
            self._session, self.title = record.text("sessionId"), record.text("summary")
            while self.earlier_files:
                yield from self.turns_of(GeminiReader(self.earlier_files.pop(0)), math.inf)
        elif record.fields.keys() & {"$set", "$patch"}:
            self.title = record["$set"].text("summary") or self.title
        else:
            self.skip_unknown(record, kind)

    def _message(self, id: str, message: Json) -> Iterator[Turn]:
        said_at = message["timestamp"].time
        if id not in self._seen and message["content"]:
            self._seen.add(id)
            said = self._from_user(id, message) if message.text("type") == "user" else self._from_gemini(message)
            yield from self.placed(said, id, said_at)
        for call in message["toolCalls"]:
            name = f"{id}/{call.text('id')}"
            if call.text("status") in ("success", "error", "cancelled") and name not in self._seen:
                self._seen.update([id, name])
                yield from self.placed(self._call_ended(call), name, said_at)

    def _from_user(self, id: str, message: Json) -> list[Turn]:
        sent = message.text("content").strip()
        self._notice_memem(sent)
        if any("functionResponse" in part for part in message["content"]):
            return [Turn(Role.USER, "".join(_HINT.findall(sent)))]
        self._is_copying |= sent.startswith("<state_snapshot>")
        typed = own_words(message.text("displayContent", "content"))
        if self._is_copying:
            self._before[id] = self._before.get(typed, self._exchange)
            return []
        block, self._block = self._block, Json()
        if not (typed and own_words(sent)) or _is_hook_reason(message, block):
            return []
        self._before[id] = self._before[typed] = self._exchange
        command = _SLASH_COMMAND.match(typed)
        if command and not own_words(sent).startswith(command[1]):  # the model got the command's template
            return self.prompted([slash_command(command[1], command[2])])
        return self.prompted([Turn(Role.USER, typed)])

    def _from_gemini(self, message: Json) -> list[Turn]:
        text = message.text("content").strip()
        if self._is_copying:
            return []
        if "model" in message or isinstance(message["content"].value, str):
            return [Turn(Role.ASSISTANT, text)]
        # No model wrote this. If it follows a summary that lacked its tag, that was taken for a prompt.
        if text == _AFTER_SUMMARY:
            self.take_back(1)
            self._is_copying = True
        return []

    def _call_ended(self, call: Json) -> list[Turn]:
        tool, arguments, result = call.text("name"), call["args"], result_of(call)
        file, command = arguments.text("file_path"), arguments.text("command")
        self._notice_memem(result)
        if call.text("status") == "cancelled":
            if "User denied" in result:
                refused = f"Shell: {CommandLine(command).shown}" if command else f"{tool}: {file}"
                self._refused = refused.removesuffix(": ")
        elif tool == "run_shell_command" and (ended := shell_output(result)):
            return self.ran(command, ended[0], failed=ended[1])
        elif call.text("status") == "success":
            return self._succeeded(tool, arguments, _tool_output(result))
        elif not _STOPPED.match(result):
            return self._commands.tool_failed(tool, file, tool_error(result))
        return []

    def _succeeded(self, tool: str, arguments: Json, output: str) -> list[Turn]:
        # A plan is a file in a folder of the session's own.
        if tool in _EDITS and f"/{self._session}/plans/" in output.partition("\n")[0]:
            return [Turn(Role.ASSISTANT, arguments.text("content"), TurnKind.PLAN)]
        if tool == "exit_plan_mode" and (feedback := _FEEDBACK.match(output)):
            return [Turn(Role.USER, feedback[1], TurnKind.REFUSAL, "the plan")]
        if tool == "ask_user":
            answers = Json.parse(output)["answers"]
            return [
                Turn(Role.USER, answers.text(str(number)), TurnKind.ANSWER, asked.text("question"))
                for number, asked in enumerate(arguments["questions"])
            ]
        if _REPORT.match(output):
            report = output.partition("\nResult:\n")[2]
            return [Turn(Role.ASSISTANT, report, TurnKind.REPORT, arguments.text("prompt")[:200])]
        if tool.startswith("mcp_memem_"):
            self.was_told(output)
        elif file := arguments.text("file_path"):
            self.touched(str(Path(self.cwd, file)), edited=tool in _EDITS)
        return []

    def _notice_memem(self, text: str) -> None:
        self.was_told(*(html.unescape(context) for context in _HOOK_CONTEXT.findall(text) if "memem" in context))


def _is_hook_reason(message: Json, block: Json) -> bool:
    """Return whether a prompt is the reason with which a hook sent Gemini back to work, which has no mark.

    A terminal announces it just before, in the hook's own words if it has any. Elsewhere memem's hook marks it.
    """
    sent, sent_at, blocked_at = message.text("content"), message["timestamp"].time, block["timestamp"].time
    if sent_at and blocked_at and sent_at - blocked_at < _AT_ONCE:
        return True
    return NOT_TYPED in sent or block.text("content").strip() == _BLOCKED + own_words(sent)


def _is_readable(message: Json) -> bool:
    parts = message["content"]
    return "content" in message and all(part.texts() or _KNOWN_PARTS & part.fields.keys() for part in parts)


def _project_root(path: Path) -> str:
    """Return a session's folder. Older versions keep only its SHA-256, so each folder that is known is tried."""
    project = path.parent.parent
    if not re.fullmatch(r"[0-9a-f]{64}", project.name) or (project / ".project_root").exists():
        return _text_in(project / ".project_root")
    known = set(map(_text_in, project.parent.glob("*/.project_root")))
    known.update(Session.objects.values_list("cwd", flat=True).distinct())
    home = project.parent.parent
    for file in (home / "projects.json", home / "trustedFolders.json", *path.parent.glob("session-*.json*")):
        known.update(_QUOTED_PATH.findall(_text_in(file)))
    for named in map(Path, known):
        for folder in map(str, (named, *named.parents)):
            if hashlib.sha256(folder.encode()).hexdigest() == project.name:
                return folder
    return ""


def own_words(prompt: str) -> str:
    """Return the user's words in a prompt, without what Gemini and hooks put around them."""
    text = _HOOK_CONTEXT.sub("", prompt.partition(_ATTACHMENTS)[0]).strip()
    return "" if _MACHINE_TEXT.match(text) else split_prompt(_HINT.sub(r"\1", text))[0]


def result_of(call: Json) -> str:
    """Return what a tool answered. Its `result` may hold the answers to a whole batch of calls."""
    responses = [part["functionResponse"] for part in call["result"]]
    own = max(responses, key=lambda each: each.text("id") == call.text("id"), default=Json())
    return own["response"].text("output", "error")


def _tool_output(result: str) -> str:
    return _UNTRUSTED.sub(r"\1", _HOOK_CONTEXT.sub("", result).strip())


def tool_error(result: str) -> str:
    """Return the error of a tool other than the shell."""
    text = _tool_output(result)
    if answer := _MCP_ERROR.match(text):
        return "\n".join(Json.parse(f"[{','.join(_JSON_TEXT.findall(answer[1]))}]").texts())
    return text


def shell_output(result: str) -> tuple[str, bool] | None:
    """Return what a command printed and whether it failed, or None if it did not run to its end."""
    _, found, text = f"\n{_tool_output(result)}".partition("\nOutput: ")
    if not found:
        return None
    lines = text.split("\n")
    failed = False
    while lines and _FOOTER.fullmatch(lines[-1]):
        failed |= bool(_FAILED.fullmatch(lines.pop()))
    return "\n".join(lines).removeprefix("(empty)"), failed
