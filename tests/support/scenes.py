"""Writing a Claude Code transcript from steps that are plain data, as the extraction benchmark keeps them."""

from tests.support.transcripts import Script


def write(home, *steps, id=None, cwd=None, branch="main", time=None):
    """Each step is a dict with one of these sets of keys.

    `user` or `claude`: what they said. `run`: a command, perhaps with the `error` that it printed or the reason for
    which it was `refused`. `plan`: perhaps `refused` too. `ask` and `answer`. `edit`: a file.
    """
    dated = {"timestamp": time} if time else {}
    script = Script(home, id, cwd=str(cwd or home.project), gitBranch=branch, **dated)
    for step in steps:
        if "user" in step:
            script.add("user", step["user"])
        elif "claude" in step:
            script.add("assistant", step["claude"])
        elif "run" in step:
            script.call("Bash", command=step["run"], **_outcome(step))
        elif "plan" in step:
            script.call("ExitPlanMode", plan=step["plan"], **_outcome(step))
        elif "ask" in step:
            answers = {"toolUseResult": {"answers": {step["ask"]: step["answer"]}}}
            script.call("AskUserQuestion", questions=[{"question": step["ask"]}], result=answers)
        else:
            script.call("Edit", file_path=str(step["edit"]))
    return script.file


def _outcome(step):
    if "refused" in step:
        return {"is_error": True, "result": {"toolDenialKind": "user-rejected", "userFeedback": step["refused"]}}
    if "error" in step:
        return {"is_error": True, "output": f"Exit code 1\n{step['error']}"}
    return {}
