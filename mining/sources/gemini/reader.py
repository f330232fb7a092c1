"""What the records of a Gemini session mean.

A message is written again as its tools progress. `$patch` follows the model's context and not what was said, so it
is not applied.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from memories.system.files import decode
from mining.models import Role, TurnKind
from mining.sources.command_lines import Line
from mining.sources.connected_reader import ConnectedReader
from mining.sources.gemini import speech
from mining.sources.gemini.speech import text_of
from mining.sources.records import Record, blocks_in, object_at, parse_time, records_in, string_at
from mining.sources.turns import Speech, Turn

MAX_WHOLE_FILE_BYTES = 50_000_000

_NOTICES = ("info", "warning", "error")
_PARTS = {"text", "functionResponse", "functionCall", "inlineData", "fileData"}
_AFTER_SUMMARY = "Got it. Thanks for the additional context!"
_EDITS = ("replace", "write_file")
_FEEDBACK = "Plan rejected. User feedback: "


class GeminiReader(ConnectedReader):
    def __init__(self, path: Path, position: int = 0) -> None:
        super().__init__(path, position)
        self.cwd = _project_root(path)
        self._session = ""
        self._is_subagent = False
        self._is_copying = False  # compression writes its summary, and then the latest turns again under new ids
        self._seen: set[str] = set()  # messages, and tool calls that have ended
        self._prompts: dict[str, int] = {}  # the number of each prompt, by its message's id and by its words

    def read(self, record: Record) -> Iterator[Turn]:
        if self._is_subagent:
            return
        kind = string_at(record, "type")
        if kind not in ("user", "gemini") or "model" in record or "displayContent" in record:
            self._is_copying = False
        match record:
            case {"type": "user" | "gemini"} if not self.cwd and self.path.parent.name == "chats":
                self.skip("of a project whose folder is not recorded, and so might be excluded")
            case {"type": "user" | "gemini", "id": str(id), "content": str() | list() as content} if _is_known(content):
                yield from self._message(id, record)
            case {"$rewindTo": str(id)}:
                self._rewind(id)
            case {"$set": dict(changes)}:
                self.title = string_at(changes, "summary") or self.title
            case {"sessionId": str(id)}:
                self._session, self._is_subagent = id, record.get("kind") == "subagent"
                self.title = string_at(record, "summary")
            case _ if kind in _NOTICES:
                self._seen.add(string_at(record, "id"))
            case _ if "$patch" not in record:
                self.unknown(kind or next(iter(record), ""))

    def _message(self, id: str, message: Record) -> Iterator[Turn]:
        if id not in self._seen:
            speeches = self._from_user(id, message) if message["type"] == "user" else self._from_gemini(message)
            yield from self._placed(speeches, id, message)
            if message["content"]:
                self._seen.add(id)
        for call in blocks_in(message.get("toolCalls")):
            name = f"{id}/{string_at(call, 'id')}"
            if call.get("status") in ("success", "error", "cancelled") and name not in self._seen:
                self._seen.update([id, name])
                yield from self._placed(self._tool(call), name, message)

    def _placed(self, speeches: list[Speech], name: str, message: Record) -> Iterator[Turn]:
        return self.turns(speeches, uuid=name, said_at=parse_time(message.get("timestamp")), cwd=self.cwd)

    def _from_user(self, id: str, message: Record) -> list[Speech]:
        sent = text_of(message["content"])
        self._notice_memem(sent)
        if any("functionResponse" in part for part in blocks_in(message["content"])):
            return [Speech(Role.USER, speech.hint_in(sent))]
        if sent.startswith("<state_snapshot>"):
            self._is_copying = True
        typed = speech.own_words(text_of(message.get("displayContent")) or sent)
        if self._is_copying:
            if typed in self._prompts:
                self._prompts[id] = self._prompts[typed]
            return []
        if not typed:
            return []
        self._prompts[id] = self._prompts[typed] = len(self.prompt_places)
        name, arguments = speech.slash_command(typed)
        if name and not speech.own_words(sent).startswith(name):  # the model got the command's template
            return self.prompted([Speech(Role.USER, arguments, TurnKind.COMMAND, name)])
        return self.prompted([Speech(Role.USER, typed)])

    def _from_gemini(self, message: Record) -> list[Speech]:
        text = text_of(message["content"])
        if "model" in message or isinstance(message["content"], str):
            return [] if self._is_copying else [Speech(Role.ASSISTANT, text)]
        # No model wrote this. If it follows a summary that lacked its tag, that was taken for a prompt.
        if text == _AFTER_SUMMARY and not self._is_copying:
            self.take_back_prompts(1)
            self._is_copying = True
        return []

    def _rewind(self, id: str) -> None:
        """Only a step back to a prompt counts. Gemini itself steps back over a call that was refused."""
        if id in self._prompts:
            self.take_back_prompts(len(self.prompt_places) - self._prompts[id])
        elif id not in self._seen:
            self.needs_whole_file = True

    def _tool(self, call: Record) -> list[Speech]:
        name, arguments, result = string_at(call, "name"), object_at(call, "args"), _result_of(call)
        command, file = string_at(arguments, "command"), string_at(arguments, "file_path")
        self._notice_memem(result)
        if call["status"] == "cancelled":
            if "User denied" in result:
                self.refused = f"Shell: {Line(command).shown}" if command else f"{name}: {file}".removesuffix(": ")
        elif name == "run_shell_command":
            ended = speech.shell_output(result)
            return self.ran(command, ended[0], failed=ended[1]) if ended else []
        elif call["status"] == "success":
            return self._succeeded(name, arguments, speech.tool_output(result))
        return []

    def _succeeded(self, tool: str, arguments: Record, output: str) -> list[Speech]:
        file = string_at(arguments, "file_path")
        if tool == "write_file" and self._is_about_plan(output):
            return [Speech(Role.ASSISTANT, string_at(arguments, "content"), TurnKind.PLAN)]
        if tool == "exit_plan_mode" and output.startswith(_FEEDBACK):
            feedback = output.removeprefix(_FEEDBACK).partition("\n\nThe plan is stored at")[0]
            return [Speech(Role.USER, feedback, TurnKind.REFUSAL, "the plan")]
        if tool == "ask_user":
            return _answers(arguments, output)
        if "\nTermination Reason: GOAL\n" in output and output.startswith("Subagent "):
            report = output.partition("\nResult:\n")[2]
            return [Speech(Role.ASSISTANT, report, TurnKind.REPORT, string_at(arguments, "prompt")[:200])]
        if tool.startswith("mcp_memem_"):
            self.was_told([output])
        elif file and not (tool in _EDITS and self._is_about_plan(output)):
            self.touched(str(Path(self.cwd, file)), edited=tool in _EDITS)
        return []

    def _is_about_plan(self, output: str) -> bool:
        """A plan is a file in a folder of the session's own."""
        return f"/{self._session}/plans/" in output.partition("\n")[0]

    def _notice_memem(self, text: str) -> None:
        if told := [each for each in speech.hook_contexts(text) if "memem" in each]:
            self.was_told(told)


class WholeFileReader(GeminiReader):
    """Older versions keep a session as one JSON object, which they write anew after each message."""

    def __iter__(self) -> Iterator[Turn]:
        self.position = self.path.stat().st_size
        session = whole_file(self.path)
        if not isinstance(session.get("messages"), list):
            is_too_big = self.position > MAX_WHOLE_FILE_BYTES
            self.skip(f"over {MAX_WHOLE_FILE_BYTES // 10**6} MB" if is_too_big else "broken")
            return
        for record in [session, *blocks_in(session["messages"])]:
            yield from self.read(record)


def whole_file(path: Path) -> Record:
    with suppress(OSError, ValueError, RecursionError):
        if path.stat().st_size <= MAX_WHOLE_FILE_BYTES and isinstance(session := json.loads(path.read_bytes()), dict):
            return session
    return {}


def _project_root(path: Path) -> str:
    try:
        return decode((path.parent.parent / ".project_root").read_bytes()).strip()
    except (OSError, ValueError):
        return ""


def _is_known(content: object) -> bool:
    return all(_PARTS & part.keys() for part in blocks_in(content))


def _result_of(call: Record) -> str:
    """`result` may hold the answers to a whole batch of calls."""
    responses = [object_at(part, "functionResponse") for part in blocks_in(call.get("result"))]
    own = [each for each in responses if each.get("id") == call.get("id")] or responses
    response = object_at(own[0], "response") if own else {}
    return string_at(response, "output") or string_at(response, "error")


def _answers(arguments: Record, output: str) -> list[Speech]:
    answers = object_at(next(iter(records_in(output)[0]), {}), "answers")
    return [
        Speech(Role.USER, string_at(answers, str(number)), TurnKind.ANSWER, string_at(question, "question"))
        for number, question in enumerate(blocks_in(arguments.get("questions")))
    ]
