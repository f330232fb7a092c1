"""What runs outside the server, on the standard library alone: the hook, the launcher and the installer."""

DEFAULT_AGENT = "claude-code"

# Each agent's events for a session's start and for a prompt: the two that are worth waiting for.
AWAITED_EVENTS = {
    "claude-code": (b'"SessionStart"', b'"UserPromptSubmit"'),
    "codex": (b'"SessionStart"', b'"UserPromptSubmit"'),
    "gemini": (b'"SessionStart"', b'"BeforeAgent"'),
}

# Each request tells the server the variables of its session that start so. They may be keys: never store or log them.
SENT_VARIABLES = (
    b"PWD",  # every hook has it, which tells a plain environment from none
    *(b"ANTHROPIC_", b"CLAUDE_CODE_USE_", b"CLAUDE_CODE_SKIP_", b"CLAUDE_CODE_CLIENT_", b"CLAUDE_CODE_ENTRYPOINT"),
    *(b"CLAUDE_CONFIG_DIR", b"CLAUDE_PROJECT_DIR", b"CODEX_HOME", b"OPENAI_"),
    *(b"CLAUDE_CODE_SESSION_ATTENDED", b"MEMEM_HOOK_PID"),
    *(b"AWS_", b"GOOGLE_", b"GCLOUD_", b"CLOUDSDK_", b"CLOUD_ML_", b"VERTEX_", b"AZURE_"),
    *(b"HTTPS_PROXY", b"HTTP_PROXY", b"NO_PROXY", b"https_proxy", b"http_proxy", b"no_proxy", b"NODE_EXTRA_CA_CERTS"),
)
CODEX_KEY_ENDINGS = (b"_KEY", b"_TOKEN")  # Codex's settings may give a provider's key any name
ENVIRONMENT_HEADER = "X-Memem-Environment"  # NAME=value pairs, joined by NUL, in hexadecimal
