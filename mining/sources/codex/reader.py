"""What the records of a Codex rollout mean.

Dialogue is taken from the events that the user was shown. The `response_item` records are the model's context, where
the role "user" also carries AGENTS.md and the environment, so they count only for what no event tells.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from mining.models import Role, TurnKind
from mining.sources.codex import rollouts, speech
from mining.sources.codex.commands import CallResults, Command
from mining.sources.codex.speech import text_of
from mining.sources.command_lines import Line
from mining.sources.connected_reader import ConnectedReader
from mining.sources.records import Record, blocks_in, object_at, parse_time, string_at
from mining.sources.turns import Speech, Turn

_BOOKKEEPING = {
    *("world_state", "token_usage_record", "compacted", "retained_context", "inter_agent_communication_metadata"),
}
_SILENT_EVENTS = {
    *("token_count", "task_started", "task_complete", "turn_aborted", "context_compacted", "error", "warning"),
    *("agent_reasoning", "agent_reasoning_raw_content", "entered_review_mode", "exited_review_mode", "item_started"),
    *("thread_settings_applied", "thread_name_updated", "thread_goal_updated", "undo_completed", "sub_agent_activity"),
    *("exec_command_end", "mcp_tool_call_end", "web_search_end", "image_generation_end", "view_image_tool_call"),
}
_ATTACHMENTS = {"image", "local_image", "audio", "local_audio", "skill", "mention"}
_SILENT_ITEMS = {
    *("Reasoning", "ContextCompaction", "HookPrompt", "FunctionCallOutput", "DynamicToolCall", "WebSearch", "Sleep"),
    *("CollabAgentToolCall", "SubAgentActivity", "ImageView", "ImageGeneration", "Extension"),
    *("EnteredReviewMode", "ExitedReviewMode"),
}


class CodexReader(ConnectedReader):
    def __init__(self, path: Path, position: int = 0, earlier_parts: dict[Path, int] | None = None) -> None:
        super().__init__(path, position)
        self._earlier_parts = earlier_parts or {}
        self._meta: Record = {}
        self._turn_id = self._folder = ""
        self._calls: dict[str, Record] = {}
        self._results = CallResults()
        self._has_command_items = False  # an older file has none, even once it is migrated

    def read(self, record: Record) -> Iterator[Turn]:
        kind, payload = string_at(record, "type"), object_at(record, "payload")
        if kind in _BOOKKEEPING or rollouts.is_subagent(self._meta):
            return
        self._turn_id = string_at(payload, "turn_id") or self._turn_id
        match kind:
            case "session_meta":
                yield from self._begin(payload)
            case "turn_context":
                self._folder = string_at(payload, "cwd") or self._folder
            case "event_msg":
                yield from self._placed(self._event(payload), record)
            case "response_item":
                yield from self._placed(self._context(payload), record)
            case _:
                self.unknown(kind)

    def _begin(self, meta: Record) -> Iterator[Turn]:
        if self._meta:  # an older fork copies its parent's file, header and all
            return
        self._meta = meta
        self.cwd = self._folder = string_at(meta, "cwd")
        self.automated = meta.get("source") in ("exec", "mcp")
        if string_at(meta, "forked_from_id") and "history_base" not in meta:
            self.is_fork, self.forked_from = True, {meta["forked_from_id"]}
        for part, kept_bytes in self._earlier_parts.items():
            earlier = CodexReader(part)
            for turn in earlier:
                if turn.position <= kept_bytes:
                    yield replace(turn, position=self.position)
                else:
                    self.abandoned.add(turn.uuid)
            self.was_told(earlier.recalled)
            self.edited |= earlier.edited

    def _placed(self, speeches: list[Speech], record: Record) -> Iterator[Turn]:
        """A turn is named by its words, as older files have no ids, and forks and `migrate-rollouts` move it."""
        when = record.get("timestamp")
        for each in speeches:
            within = self._turn_id or f"{self._meta.get('id')} {when}"
            name = hashlib.sha256(ascii([within, str(each.role), each.text, each.about]).encode()).hexdigest()[:32]
            branch = string_at(object_at(self._meta, "git"), "branch")
            yield from self.turns([each], uuid=name, said_at=parse_time(when), branch=branch, cwd=self._folder)

    def _event(self, event: Record) -> list[Speech]:
        match event:
            case {"type": "item_completed", "item": dict(item)}:
                return self._item(item)
            case {"type": "user_message", "message": str(text)}:
                return self._prompt(text)
            case {"type": "agent_message", "message": str(text)}:
                return [Speech(Role.ASSISTANT, text)]
            case {"type": "patch_apply_end"}:
                self._patched(event)
            case {"type": "thread_rolled_back", "num_turns": int(count)}:
                self.take_back_prompts(count)
            case _ if string_at(event, "type") not in _SILENT_EVENTS:
                self.unknown(string_at(event, "type"))
        return []

    def _item(self, item: Record) -> list[Speech]:
        match item:
            case {"type": "UserMessage", "content": list(blocks)} if _are_known(blocks):
                self.attended = self.attended or "client_id" in item  # which `codex exec` does not send
                return self._prompt(text_of(blocks))
            case {"type": "AgentMessage", "content": list(blocks)} if _are_known(blocks):
                return [Speech(Role.ASSISTANT, text_of(blocks))]
            case {"type": "Plan", "text": str(plan)}:
                return [Speech(Role.ASSISTANT, plan, TurnKind.PLAN)]
            case {"type": "CommandExecution", "command": _} if "exit_code" in item or item.get("status") != "completed":
                return self._executed(item)
            case {"type": "FileChange"}:
                self._patched(item)
            case {"type": "McpToolCall"}:
                if item.get("server") == "memem":
                    self.was_told([text_of(object_at(item, "result").get("content"))])
            case _ if string_at(item, "type") not in _SILENT_ITEMS:
                self.unknown(string_at(item, "type"))
        return []

    def _context(self, item: Record) -> list[Speech]:
        match item:
            case {"type": "message", "role": "developer"} if "memem" in text_of(item.get("content")):
                self.was_told([text_of(item["content"])])
            case {"type": "message", "role": "assistant"} if not (self.has_spoken or "history_base" in self._meta):
                self.skip("with dialogue in an unknown form")
            case {"type": "agent_message"}:
                return speech.in_report(text_of(item.get("content")))
            case {"type": "function_call", "call_id": str(id)}:
                self._calls[id] = item
            case {"type": "function_call_output", "call_id": str(id)} if id in self._calls:
                return self._result(self._calls.pop(id), text_of(item.get("output")))
        return []

    def _result(self, call: Record, output: str) -> list[Speech]:
        tool, arguments = string_at(call, "name"), speech.object_in(string_at(call, "arguments"))
        if tool == "request_user_input":
            return speech.in_answers(arguments, output)
        if "memem" in tool + string_at(call, "namespace"):
            self.was_told([output])
        if self._has_command_items:
            return []
        command = self._results.command(tool, arguments, output)
        return self._command(command) if command else []

    def _prompt(self, text: str) -> list[Speech]:
        return self.prompted(speech.in_prompt(text))

    def _executed(self, item: Record) -> list[Speech]:
        self._has_command_items = True
        for part in blocks_in(item.get("parsed_cmd")):
            if part.get("type") == "read":
                self.touched(str(Path(self._folder, string_at(part, "path"))), edited=False)
        return self._command(Command.of_item(item))

    def _command(self, command: Command) -> list[Speech]:
        if command.refused:
            self.refused = f"Shell: {Line(command.line).shown}"
        elif command.exit_code is not None:
            return self.ran(command.line, command.output, failed=command.exit_code != 0)
        return []

    def _patched(self, patch: Record) -> None:
        paths = list(object_at(patch, "changes"))
        if patch.get("status") == "declined":
            self.refused = f"Edit: {', '.join(Path(path).name for path in paths)}"
        elif patch.get("status") != "failed":
            for path in paths:
                self.touched(path, edited=True)


def _are_known(blocks: list[object]) -> bool:
    return all("text" in block or string_at(block, "type") in _ATTACHMENTS for block in blocks_in(blocks))
