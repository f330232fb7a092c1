DEFAULT = "claude-code"
