"""The Codex CLI as a plain model: `codex exec` with no tools, hooks or stored session, on the user's own login."""

import json
import subprocess
import tempfile
from functools import lru_cache
from pathlib import Path

from django.conf import settings

from memories.system.files import stamp_at
from memories.system.processes import last_line
from mining.llm import codex_config, programs
from mining.llm.backend import (
    Finding,
    ModelAnswer,
    ModelError,
    ModelQuestion,
    ModelUnavailableError,
    failure,
    timed_out,
)
from mining.llm.replies import last_object, objects_in, strict_schema
from mining.llm.route import CODEX, Route
from mining.models import Outcome
from mining.sources.records import Json

# These and _ISOLATION keep the user's tools, hooks and plugins out of a call, so none is ever left out.
_FLAGS = ["--ephemeral", "--ignore-user-config", "--skip-git-repo-check", "--sandbox", "read-only", "--json"]
# As settings and not as --disable, which is fatal for a name that this version does not know.
_FEATURES = ("hooks", "plugins", "apps", "memories", "shell_tool", "view_image", "multi_agent", "goals")
_ISOLATION: dict[str, object] = {
    "features": dict.fromkeys([*_FEATURES, "sleep_tool", "image_generation"], False),
    "agents": {"enabled": False},
    "analytics": {"enabled": False},
    "skills": {"include_instructions": False},
    "tools": {"experimental_request_user_input": {"enabled": False}},
    "web_search": "disabled",
    "check_for_update_on_startup": False,
    "include_environment_context": False,
    "include_permissions_instructions": False,
    "project_doc_max_bytes": 0,
    "model_reasoning_effort": "low",
}
# The last tools come from the model's entry in the catalogue, and no setting removes them.
_WITHOUT_TOOLS: dict[str, object] = {
    "apply_patch_tool_type": None,
    "experimental_supported_tools": [],
    "multi_agent_version": None,
    "supports_search_tool": False,
    "tool_mode": None,
}


class CodexCli(programs.AgentCli):
    login_fix = "Run `codex login`, or set the key of Codex's provider."
    update_fix = "Update Codex to its latest version."

    def __init__(self, route: Route) -> None:
        super().__init__(route)
        self.model = settings.MEMEM.model if "model" in settings.MEMEM.model_fields_set else ""  # not Claude's default

    def ask(self, question: ModelQuestion) -> ModelAnswer:
        try:
            with tempfile.TemporaryDirectory(prefix="memem-codex-") as folder:
                environment = self._environment()
                options = self._options(question, Path(folder), environment)
                done = self.run(["exec", *_FLAGS, *options, "-"], environment, question.timeout, question.message)
        except subprocess.TimeoutExpired as error:
            if failure(error.output[-1000:]).outcome == Outcome.OFFLINE:  # Codex would go on trying
                raise ModelUnavailableError("codex cannot reach its provider", Outcome.OFFLINE) from None
            raise timed_out(question.timeout) from None
        text, tokens = None, (0, 0)
        for event in objects_in(done.stdout):
            match event:
                case {"type": "item.completed", "item": {"type": "agent_message", "text": str(said)}}:
                    text = said
                case {"type": "turn.completed", "usage": {"input_tokens": int(read), "output_tokens": int(written)}}:
                    tokens = read, written
                case {"type": "turn.failed", "error": {"message": str(message)}}:
                    raise failure(message)
        if text is None and done.returncode:  # before any turn, so the dialogue is not the cause
            raise ModelUnavailableError(f"codex would not start: {last_line(done.stderr)}", Outcome.DENIED)
        return ModelAnswer(text or "", *tokens)

    def examine(self) -> list[Finding]:
        provider, environment = self.route.provider, self._environment()
        try:
            codex_config.choices_in(self.route.profile)
            # Both fail in a version that cannot be called in isolation, and neither calls a model.
            self.run(["exec", *_FLAGS, "--help"], environment)
            _models(self.program, self.route.profile, stamp_at(self.program))
            is_logged_out = provider == codex_config.BUILT_IN and self.run(["login", "status"], environment).returncode
        except (ModelError, subprocess.TimeoutExpired) as error:
            return [Finding(CODEX, False, str(error), "Correct that, or update Codex.")]
        found = Finding(CODEX, True, f"{self.program} takes the model calls for Codex's sessions")
        if is_logged_out and "CODEX_API_KEY" not in environment:
            return [found, Finding("codex login", False, "codex is not logged in", self.login_fix)]
        payer = "your Codex login" if provider == codex_config.BUILT_IN else f"Codex's provider {provider}"
        return [found, Finding("codex login", True, f"{payer} pays for model calls ({self.route})")]

    def why_missing(self) -> Finding | None:
        missing = Finding(CODEX, False, "the codex CLI is not on PATH or in its usual places", "Install Codex.")
        return None if self.program else missing

    def why_waiting(self) -> str:
        try:
            codex_config.settings_for(self.route)
        except ModelError as error:
            return str(error)
        return super().why_waiting()

    def _options(self, question: ModelQuestion, folder: Path, environment: dict[str, str]) -> list[str]:
        """Return a call's options. This writes the files that they name, and completes the environment."""
        import tomlkit  # few need it, and it is slow to load

        users = codex_config.settings_for(self.route)
        users.model = self.route.model or self.model or users.model
        # Codex sends its folder's AGENTS.md whatever the settings say, so a call gets a folder with only the login.
        # That is linked and never copied, since Codex renews its tokens in place, and the old ones are then void.
        if users.has_login_in_file(self.route.profile):
            users.cli_auth_credentials_store = "file"  # "auto" would move renewed tokens into the keyring
            environment["CODEX_HOME"] = str(folder)
            for name in ("auth.json", "auth.lock", ".env"):
                (folder / name).symlink_to(self.route.profile / name)
        models = _models(self.program, self.route.profile, stamp_at(self.program))
        if users.model and all(each["slug"] != users.model for each in models):  # one that is not listed gets tools
            models = [*models, models[-1] | {"slug": users.model}]
        instructions, catalogue, schema = folder / "instructions.md", folder / "models.json", folder / "schema.json"
        instructions.write_text(question.instructions, "utf-8")
        catalogue.write_text(json.dumps({"models": models}), "utf-8")
        table = tomlkit.inline_table()
        table.update(_ISOLATION | users.model_dump(exclude={"model_providers"}, exclude_none=True))
        table.update(model_instructions_file=str(instructions), model_catalog_json=str(catalogue))
        if provider := users.model_providers.get(users.model_provider):
            table["model_providers"] = {users.model_provider: provider.without_secrets(environment)}
        options = [f"--config={key}={tomlkit.item(table[key]).as_string()}" for key in table]
        if question.schema:
            schema.write_text(json.dumps(strict_schema(question.schema)), "utf-8")
            options += ["--output-schema", str(schema)]
        return options

    def _environment(self) -> dict[str, str]:
        return programs.environment(self.route) | {"CODEX_HOME": str(self.route.profile)}


@lru_cache
def _models(program: str, home: Path, stamp: str) -> list[dict[str, object]]:
    """Return Codex's catalogue of models, without their tools."""
    environment = programs.environment(Route(CODEX, home)) | {"CODEX_HOME": str(home)}
    done = programs.run([program, "debug", "models", "--bundled"], environment, 15)
    if models := Json(last_object(done.stdout, "models"))["models"]:
        return [each.fields | _WITHOUT_TOOLS for each in models]
    message = f"This codex lists no models, so it cannot be called without their tools. {CodexCli.update_fix}"
    raise ModelUnavailableError(f"{message} {done.stderr}", Outcome.DENIED)
