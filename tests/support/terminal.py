"""Claude Code as a person uses it: in a terminal, which a tmux server of the test's own provides."""

import json
import os
import time
from contextlib import contextmanager

from tests.support import tools
from tests.support.home import MADE_UP_KEY


class Terminal:
    def __init__(self, home):
        self.home = home
        self.tmux = tools.require(tools.program("tmux"), "tmux")

    def command(self, *words):
        # The socket's name is relative, since a whole path may be longer than a socket's can be.
        done = self.home.run(self.tmux, "-u", "-f", os.devnull, "-S", "../tmux", *words, LANG="C.UTF-8")
        return done.stdout

    def press(self, key):
        time.sleep(1)  # keys that come together are taken for a paste
        self.command("send-keys", key)

    def enter(self, line):
        time.sleep(1)
        self.command("send-keys", "-l", line)
        self.wait_for(line)
        self.press("Enter")

    def wait_for(self, text):
        def is_shown():
            time.sleep(0.3)
            return text in self.command("capture-pane", "-p")

        try:
            tools.eventually(is_shown, 90)
        except AssertionError:
            raise AssertionError(f"{text!r} is not on the screen:\n{self.command('capture-pane', '-p')}") from None


@contextmanager
def claude_in_a_terminal(home, *arguments):
    file = home.path / ".claude.json"
    first_run = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": [MADE_UP_KEY[-20:]]},
        "projects": {str(home.project): {"hasTrustDialogAccepted": True}},
    }
    file.write_text(json.dumps((json.loads(file.read_text()) if file.exists() else {}) | first_run))
    with in_a_terminal(home, "claude", *arguments) as terminal:
        terminal.wait_for("❯")
        yield terminal


@contextmanager
def in_a_terminal(home, program, *arguments):
    terminal = Terminal(home)
    terminal.command("new-session", "-d", "-x", "150", "-y", "50", home.bin / program, *arguments)
    try:
        yield terminal
    finally:
        terminal.command("kill-server")
