"""Writing a Claude Code transcript in which tools are called, refused and fail."""

import json
import uuid
from datetime import UTC, datetime

_REFUSED = (
    "The user doesn't want to proceed with this tool use. The tool use was rejected (eg. if it was a file edit, the "
    "new_string was NOT written to the file). To tell you how to proceed, the user said:\n"
)


def write(home, *steps, id=None, cwd=None, branch="main", time=None):
    """Each step is a dict with one of these sets of keys.

    `user` or `claude`: what they said. `run`: a command, perhaps with the `error` that it printed or the reason for
    which it was `refused`. `plan`: perhaps `refused` too. `ask` and `answer`. `edit`: a file.
    """
    file = home.transcript(id=id)
    common = {"cwd": str(cwd or home.project), "gitBranch": branch, "timestamp": time or datetime.now(UTC).isoformat()}
    parent = None
    with file.open("a", encoding="utf-8") as opened:
        for step in steps:
            for record in _records(step):
                record |= {"uuid": str(uuid.uuid4()), "parentUuid": parent}
                parent = record["uuid"]
                opened.write(json.dumps(record | common) + "\n")
    return file


def _records(step):
    if "user" in step:
        return [_record("user", step["user"])]
    if "claude" in step:
        return [_record("assistant", [{"type": "text", "text": step["claude"]}])]
    call = {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", **_call(step)}
    result, extra = {"type": "tool_result", "tool_use_id": call["id"], "content": "ok"}, {}
    if "refused" in step:
        result |= {"content": _REFUSED + step["refused"], "is_error": True}
        extra = {"toolDenialKind": "user-rejected", "userFeedback": step["refused"]}
    elif "error" in step:
        result |= {"content": f"Exit code 1\n{step['error']}", "is_error": True}
    elif "answer" in step:
        extra = {"toolUseResult": {"answers": {step["ask"]: step["answer"]}}}
    return [_record("assistant", [call]), _record("user", [result]) | extra]


def _call(step):
    if "run" in step:
        return {"name": "Bash", "input": {"command": step["run"]}}
    if "plan" in step:
        return {"name": "ExitPlanMode", "input": {"plan": step["plan"]}}
    if "ask" in step:
        return {"name": "AskUserQuestion", "input": {"questions": [{"question": step["ask"]}]}}
    return {"name": "Edit", "input": {"file_path": str(step["edit"])}}


def _record(role, content):
    return {"type": role, "message": {"role": role, "content": content}}
