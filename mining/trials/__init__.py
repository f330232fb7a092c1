"""Trying rules on past sessions, and arming those that the history speaks for."""
