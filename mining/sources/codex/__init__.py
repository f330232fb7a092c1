"""Codex CLI's sessions."""
