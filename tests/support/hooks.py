"""Claude Code's hook events, answered in this process."""

from hooks import answers
from hooks.agents import claude_code
from memories.system import deferred
from recall import deliveries, ranking
from tests.support.home import context_of


def passing_the_gate(prompt, project):
    return [each.memory for each in ranking.recall(prompt, project) if each.passes]


class Hooks:
    """But for `fire`, each method returns the text that the model is given."""

    def __init__(self, home, **fields):
        self.home, self.fields = home, fields

    def of(self, session_id, **fields):
        return Hooks(self.home, session_id=session_id, **fields)

    def fire(self, name, **fields):
        return answers.respond(claude_code, self.home.event(name, **self.fields | fields))

    def start(self, source="startup"):
        deferred.run()  # as the server does within a moment of each reply
        return context_of(self.fire("SessionStart", source=source))

    def prompt(self, text):
        return context_of(self.fire("UserPromptSubmit", prompt=text))

    def before(self, command):
        return context_of(self.fire("PreToolUse", tool_name="Bash", tool_input={"command": command}))

    def output(self, text, command="make | tail"):
        call = {"tool_name": "Bash", "tool_input": {"command": command}}
        return context_of(self.fire("PostToolUse", tool_response={"stdout": text, "stderr": ""}, **call))

    def failure(self, text, command="make"):
        call = {"tool_name": "Bash", "tool_input": {"command": command}}
        return context_of(self.fire("PostToolUseFailure", error=f"Exit code 1\n{text}", **call))

    def file(self, tool, path):
        return context_of(self.fire("PreToolUse", tool_name=tool, tool_input={"file_path": str(path)}))

    def refusal(self, tool, **tool_input):
        output = self.fire("PreToolUse", tool_name=tool, tool_input=tool_input).get("hookSpecificOutput", {})
        assert output.get("permissionDecision", "deny") == "deny"
        return output.get("permissionDecisionReason", "")

    @staticmethod
    def restart():
        """Leaves only what a new server would find."""
        deferred.run()
        deliveries._window.cache_clear()
