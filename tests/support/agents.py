"""The real Codex CLI and Gemini CLI in a throw-away HOME, each talking to a scripted API on loopback."""

import json
import shlex
import uuid
from pathlib import Path

from tests.settings import OUTER_ENV
from tests.support import tools
from tests.support.home import MADE_UP_KEY
from tests.support.mock_api import MockAPI, Request

CODEX_CONFIG = """\
model_provider = "mock"
check_for_update_on_startup = false
cli_auth_credentials_store = "file"
analytics.enabled = false
feedback.enabled = false
sandbox_workspace_write.exclude_slash_tmp = true  # or Codex puts a .git there
features.apps = false
features.plugins = false
features.daemon_auto_start = false
features.daemon_updates = false

[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
env_key = "MOCK_API_KEY"
wire_api = "responses"
"""
GEMINI_SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
}


class AgentRequest(Request):
    @property
    def text(self):
        """Every string in the body: instructions, history and tool descriptions."""
        return "\n".join(_strings(self.body))

    latest = text

    @property
    def tools(self):
        """The names of the tools on offer. Codex lists some inside `input`, and both group them."""
        holders = [self.body, *self.body.get("input", [])]
        groups = [group for holder in holders for group in holder.get("tools", [])]
        offered = [tool for each in groups for tool in each.get("tools") or each.get("functionDeclarations") or [each]]
        return [tool.get("name") or tool.get("type") for tool in offered if "functionDeclarations" not in tool]


class Agent(MockAPI):
    """A CLI on the PATH of `home`, and the API behind it. Script it with Reply, as for Claude Code."""

    name: str
    route: str

    def __init__(self, home, script=(), **options):
        variable = f"MEMEM_TEST_{self.name.upper()}"
        cli = tools.require(OUTER_ENV.get(variable) or tools.program(self.name), f"`{self.name}` (or {variable})")
        node = Path(tools.require(tools.program("node"), "Node.js"))
        super().__init__(script, **options)
        self.home = home
        if not (home.bin / "node").exists():
            (home.bin / "node").symlink_to(node.resolve())
        # This server is the proxy too, so a request for any other host is refused without leaving the machine.
        proxy = " ".join(f"{name}={self.url}" for name in ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"))
        direct = "NO_PROXY=127.0.0.1 no_proxy=127.0.0.1"
        home.add_program(self.name, f'{proxy} {direct} exec {shlex.quote(str(Path(cli).resolve()))} "$@"')

    @property
    def messages(self):
        return [each for each in self.requests if each.path.endswith(self.route)]

    def run(self, *arguments, **options):
        done = self.home.run(self.home.bin / self.name, *arguments, **options)
        assert done.returncode == 0, done.stderr + done.stdout
        return done.stdout

    def _write(self, name, text):
        file = self.home.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, "utf-8")

    def _record(self, request):
        super()._record(AgentRequest(**vars(request)))

    def _answer(self, request):
        headers = {"content-type": "application/json"}
        if not request.path.endswith(self.route):
            return 404, headers, json.dumps({"error": {"code": 404, "message": "not mocked"}})
        reply = self._choose(AgentRequest(**vars(request)))
        self._closing.wait(reply.delay)
        headers |= reply.headers
        if reply.status != 200:
            return reply.status, headers, json.dumps({"error": {"code": reply.status, "message": reply.content}})
        items = [self.text(reply.content)] if isinstance(reply.content, str) else reply.content
        stream = "".join(f"data: {json.dumps(event)}\n\n" for event in self._events(items, request.size // 4))
        return 200, headers | {"content-type": "text/event-stream"}, stream


class Codex(Agent):
    """Serves OpenAI's Responses API."""

    name, route = "codex", "/v1/responses"

    def __init__(self, home, script=(), **options):
        super().__init__(home, script, **options)
        home.env["MOCK_API_KEY"] = MADE_UP_KEY
        self._write(".codex/config.toml", CODEX_CONFIG.format(url=self.url))

    def ask(self, prompt, *arguments, **options):
        """One `codex exec` turn. A flag stands in for the user's review of the hooks that the test installed."""
        flags = ["--skip-git-repo-check", "--dangerously-bypass-hook-trust", "--sandbox", "workspace-write"]
        return self.run("exec", *flags, *arguments, prompt, **options).strip()

    def transcripts(self):
        return sorted(self.home.path.glob(".codex/sessions/*/*/*/rollout-*.jsonl"))

    @staticmethod
    def text(value):
        content = [{"type": "output_text", "text": value}]
        return {"type": "message", "id": _new_id(), "role": "assistant", "phase": "final_answer", "content": content}

    @staticmethod
    def script_call(source):
        """Codex's models call their tools from JavaScript."""
        return {"type": "custom_tool_call", "call_id": _new_id(), "name": "exec", "input": source}

    @classmethod
    def shell(cls, command):
        return cls.script_call(f"text(await tools.exec_command({json.dumps({'cmd': command})}));")

    @classmethod
    def patch(cls, changes):
        patch = f"*** Begin Patch\n{changes}\n*** End Patch\n"
        return cls.script_call(f"text(await tools.apply_patch({json.dumps(patch)}));")

    @staticmethod
    def _events(items, tokens):
        response = {"id": _new_id()}
        yield {"type": "response.created", "response": response}
        for item in items:
            yield {"type": "response.output_item.done", "item": item}
        usage = {"input_tokens": tokens, "output_tokens": 10, "total_tokens": tokens + 10}
        yield {"type": "response.completed", "response": response | {"usage": usage}}


class Gemini(Agent):
    """Serves the Gemini API."""

    name, route = "gemini", ":streamGenerateContent"

    def __init__(self, home, script=(), **options):
        super().__init__(home, script, **options)
        home.env |= {
            "GEMINI_API_KEY": MADE_UP_KEY,
            "GOOGLE_GEMINI_BASE_URL": self.url,
            "GEMINI_FORCE_FILE_STORAGE": "true",
        }
        self._write(".gemini/settings.json", json.dumps(GEMINI_SETTINGS, indent=2))
        self._write(".gemini/trustedFolders.json", json.dumps({str(home.path): "TRUST_FOLDER"}))

    def ask(self, prompt, *arguments, **options):
        """One headless turn."""
        flags = ["--model", "gemini-2.5-flash", "--approval-mode", "yolo", "--output-format", "json"]
        return json.loads(self.run(*flags, *arguments, "--prompt", prompt, **options))["response"]

    def transcripts(self):
        return sorted(self.home.path.glob(".gemini/tmp/*/chats/session-*.jsonl"))

    @staticmethod
    def text(value):
        return {"text": value}

    @staticmethod
    def call(name, /, **arguments):
        return {"functionCall": {"name": name, "args": arguments}, "thoughtSignature": "bW9jaw=="}

    @classmethod
    def shell(cls, command):
        return cls.call("run_shell_command", command=command)

    @staticmethod
    def _events(parts, tokens):
        yield {
            "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
            "usageMetadata": {"promptTokenCount": tokens, "candidatesTokenCount": 10, "totalTokenCount": tokens + 10},
        }


def _new_id():
    return f"id_{uuid.uuid4().hex[:24]}"


def _strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
