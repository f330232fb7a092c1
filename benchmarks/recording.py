"""A model's replies, kept in a folder and played back to memem through a server on loopback.

A request is `KIND-DIGEST.request.md`, and its reply `KIND-DIGEST.answer.json`. Whoever can read the first can write
the second, so the model need not be one that memem can call.
"""

import hashlib
import json
import re
import subprocess
import sys
import time
from pathlib import Path

from harness import OUTER_ENV

from tests.support.chat_server import ChatServer
from tests.support.mock_api import Reply

SAME_HOME = "/home/benchmark"  # stands for the temporary HOME, whose name differs from run to run
_KINDS = ("dialogue", "candidates", "recurring", "mined", "notes")
_NOTHING = json.dumps({"memories": [], "verdicts": [], "notes": [], "statements": []})


class Recording(ChatServer):
    """`missing` says what to do with a request that has no answer: "ask" the model, "write" it down, or "wait"."""

    def __init__(self, folder, missing, home):
        super().__init__()
        self.folder, self.missing, self.home = folder, missing, str(home)
        self.unanswered = {}  # each request's text, by its file
        self.errors = []
        folder.mkdir(parents=True, exist_ok=True)

    def reply_to(self, instructions, message, schema):
        """Returns the reply's text, or None if there is none yet."""
        # A trimmed turn may end in the middle of the name's eight random characters.
        message = re.sub(rf"{re.escape(self.home[:-8])}\w{{0,8}}", SAME_HOME, message)
        name = _name(instructions, message, schema)
        request, answer = self.folder / f"{name}.request.md", self.folder / f"{name}.answer.json"
        text = (
            f"{instructions}\n\n# Reply with only a JSON object of this schema\n\n{json.dumps(schema)}\n\n{message}\n"
        )
        if not answer.exists() and self.missing == "write":
            self.unanswered[request] = text
            return None
        if not answer.exists() and self.missing == "ask":
            answer.write_text(self._ask(instructions, message, schema), "utf-8")
        request.write_text(text, "utf-8")
        if self.missing == "wait" and _fault_of(answer):
            print(f"Waiting for {answer}", file=sys.stderr, flush=True)
            while _fault_of(answer):
                time.sleep(0.5)
        if self.missing == "write" and (fault := _fault_of(answer)):
            raise ValueError(f"{answer} is not JSON: {fault}")
        return answer.read_text("utf-8-sig").replace(SAME_HOME, self.home)

    def write_unanswered(self):
        """Writes the requests that can be answered now, and returns their files. All others follow from extraction."""
        for request in self.folder.glob("*.request.md"):
            if not request.with_name(request.name.replace(".request.md", ".answer.json")).exists():
                request.unlink()  # an earlier round's, which no longer comes up
        due = [file for file in self.unanswered if file.name.startswith("dialogue")] or list(self.unanswered)
        for file in due:
            file.write_text(self.unanswered[file], "utf-8")
        return due

    def _ask(self, instructions, message, schema):
        request = json.dumps({"instructions": instructions, "message": message, "schema": schema})
        command = [sys.executable, Path(__file__).with_name("ask_model.py")]
        done = subprocess.run(command, input=request, env=OUTER_ENV, capture_output=True, encoding="utf-8")
        if done.returncode:
            raise ValueError(f"The model gave no answer: {done.stderr.strip()}")
        return done.stdout

    def _choose(self, request):
        if request.body.get("max_tokens") == 1:  # memem only wants to know whether its prompt was cut
            return Reply("{")
        instructions, message = (each["content"] for each in request.body["messages"])
        try:
            reply = self.reply_to(instructions, message, request.body["response_format"]["json_schema"]["schema"])
        except ValueError as error:
            self.errors.append(str(error))
            return Reply(str(error), status=401)  # memem then makes no more calls
        return Reply(reply or _NOTHING)


def _name(instructions, message, schema):
    data = json.loads(message[message.index("{") :])
    data.pop("handoff", None)  # it comes from the reply to the piece before, and all pieces are asked at once
    digest = hashlib.sha256(json.dumps([instructions, data, schema]).encode()).hexdigest()[:16]
    return f"{next((kind for kind in _KINDS if kind in data), 'other')}-{digest}"


def _fault_of(answer):
    """An answer may be missing, or half written."""
    try:
        json.loads(answer.read_text("utf-8-sig"))
    except (FileNotFoundError, ValueError) as error:
        return str(error)
    return ""
