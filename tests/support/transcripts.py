"""Claude Code transcripts for tests: the captured ones, and ones written record by record in the same shapes."""

import json
import shutil
import uuid
from datetime import UTC, datetime

from tests.support.tools import FIXTURES

DIALOGS, APPROVALS, PARENT, FORK = (
    next((FIXTURES / "claude-code" / "dialogs").glob(f"{start}*")) for start in ("afc1", "10d8", "4fc9", "772c")
)


def folder_in(home):
    folder = home.path / ".claude" / "projects" / "-shop"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def copy_into(home, file):
    return shutil.copy(file, folder_in(home) / file.name)


class Script:
    """Each record is appended at once, as the child of the last."""

    def __init__(self, home, id=None, **usual):
        self.id = id or str(uuid.uuid4())
        self.file = folder_in(home) / f"{self.id}.jsonl"
        self.usual = {"cwd": str(home.project), "gitBranch": "main", "entrypoint": "cli", **usual}
        self.last = None

    def write(self, **record):
        with self.file.open("a", encoding="utf-8") as opened:
            opened.write(json.dumps(record) + "\n")

    def add(self, type, content, **fields):
        parent, self.last = self.last, str(uuid.uuid4())
        record = {"type": type, "uuid": self.last, "parentUuid": parent, "timestamp": datetime.now(UTC).isoformat()}
        self.write(**record | {"message": {"content": content}} | self.usual | fields)
        return self.last

    def exchange(self, prompt, reply="Understood.", **fields):
        self.add("user", prompt, **fields)
        return self.add("assistant", reply, **fields)

    def call(self, tool, output="", *, is_error=False, result=None, **arguments):
        id = f"toolu_{uuid.uuid4().hex}"
        self.add("assistant", [{"type": "tool_use", "id": id, "name": tool, "input": arguments}])
        block = {"type": "tool_result", "tool_use_id": id, "content": output, "is_error": is_error}
        self.add("user", [block], **result or {})

    def bash(self, command, output="", status=0):
        self.call("Bash", f"Exit code {status}\n{output}" if status else output, is_error=bool(status), command=command)
