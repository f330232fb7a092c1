"""Each command that writes, killed at every file that it replaces, and run on a full disk.

The tests try a few of those moments, and benchmarks/faults.py all of them.
"""

import json
import shutil
import signal
import sys
import tomllib
from collections.abc import Callable
from dataclasses import dataclass

from tests.support.faults import assert_whole
from tests.support.model import lesson
from tests.support.tools import ROOT

TEXTS = ["Refunds go through the ledger.", "Exports need a BOM.", "Releases are tagged on Mondays."]
IDS = ["aaaa1111", "bbbb2222", "cccc3333"]
OWN_SETTINGS = '# Mine.\nmodel = "my-model"\n'
OWN_RULES = "# Our rules\n\nBe kind in reviews.\n"
SAID = "The staging database is reset every night."
PROCEDURE, RULE, SECRET = "dddd4444", "eeee5555", "ffff6666"
STEPS = "1. `make version`\n2. `make publish`"
SECRET_TEXT = "The buyer is Quokkafeather Limited."
OWN_INSTRUCTIONS = "# Shop\n\nInstall with `npm install`.\n"
OWN_GEMINI_SETTINGS = {"theme": "mine"}

# Runs memem, and sends it SIGKILL just before or just after one of its renames.
_CRASHING = f"""
import itertools, os, sys
sys.path.insert(0, {str(ROOT)!r})
from memem_site.cli import main
moments = itertools.count()
def crashing(rename):
    def wrapper(*arguments, **options):
        if next(moments) == int(sys.argv[1]): os.kill(os.getpid(), 9)
        rename(*arguments, **options)
        if next(moments) == int(sys.argv[1]): os.kill(os.getpid(), 9)
    return wrapper
os.replace, os.rename = crashing(os.replace), crashing(os.rename)
main(sys.argv[2:])
"""


@dataclass
class Writer:
    command: list[str]
    is_done: Callable  # asserts that nothing is torn or lost, and tells whether the command has had its effect


def _deprecated(home):
    return home.json("status")["memories"]["deprecated"] == 3


def _identified(home):
    projects = home.json("status")["projects"]
    assert projects.keys() <= {"shop", "blog"}
    return "blog" in projects


def _renamed(home):
    projects = home.json("status")["projects"]
    assert projects in ({"shop": 6}, {"store": 6})
    return "store" in projects


def _handed_off(home):
    is_mined = bool(home.json("status")["sessions"]["complete"])
    assert not is_mined or "Seed the staging data" in json.dumps(home.json("recent"))
    return is_mined


def _connected(home):
    text = (home.path / ".codex" / "config.toml").read_text()
    assert text.startswith(OWN_SETTINGS)
    hooks = home.path / ".codex" / "hooks.json"
    has_hooks = hooks.exists() and json.loads(hooks.read_text())["hooks"]
    return bool(has_hooks and "mcp_servers" in tomllib.loads(text))


def _shared(home):
    text = (home.project / "AGENTS.md").read_text()
    assert text.startswith(OWN_RULES) and [text.count(each) for each in TEXTS] in ([0, 0, 0], [1, 1, 1])
    return TEXTS[0] in text


def _excluded(kind, name):
    return lambda home: name in home.json("exclude")[kind]


def _paused(home):
    return home.json("status")["miner"]["state"] == "paused"


def _armed(home):
    rule = home.json("show", RULE)
    assert rule["commands"] == ["npm install"]
    return rule["guard"]


def _corrected(home):
    """The rule is never lost on the way: one version at least holds, with its command."""
    versions = [each for each in home.json("list")["results"] if "not npm" in each["content"]]
    assert versions and all(each["commands"] == ["npm install"] for each in versions)
    return [each["content"] for each in versions] == ["Use bun, not npm."]


def _shared_as_skill(home):
    skills = list(home.project.glob(".*/skills/*/SKILL.md"))
    assert all(STEPS in file.read_text() for file in skills)
    return len(skills) == 2


def _instruction_mended(home):
    text = (home.project / "CLAUDE.md").read_text()
    assert text in (OWN_INSTRUCTIONS, OWN_INSTRUCTIONS.replace("npm", "pnpm"))
    return "pnpm" in text


def _erased(home):
    home.json("sync")
    files = [file for folder in (home.vault, home.state) for file in folder.rglob("*") if file.is_file()]
    return not any(b"quokkafeather" in file.read_bytes().lower() for file in files)


def _uninstalled(home):
    settings = json.loads((home.path / ".gemini" / "settings.json").read_text())
    assert settings.items() >= OWN_GEMINI_SETTINGS.items()
    return settings == OWN_GEMINI_SETTINGS


WRITERS = {
    "change set": Writer(["deprecate", *IDS], _deprecated),
    "project identity": Writer(["import", "../blog/CLAUDE.md"], _identified),
    "rename": Writer(["rename", "shop", "store", "--yes"], _renamed),
    "hand-off": Writer(["mine"], _handed_off),
    "connect": Writer(["connect", "codex"], _connected),
    "share": Writer(["share", *IDS, "--agents", "--yes"], _shared),
    "exclude a folder": Writer(["exclude", "--folder", "~/clients/*"], _excluded("folders", "~/clients/*")),
    "exclude a project": Writer(["exclude", "shop"], _excluded("projects", "shop")),
    "pause": Writer(["mine", "--pause"], _paused),
    "guard": Writer(["guard", RULE], _armed),
    "correction": Writer(["save", "Use bun, not npm.", "--replaces", RULE], _corrected),
    "skill": Writer(["share", PROCEDURE, "--yes"], _shared_as_skill),
    "instruction file": Writer(["review", RULE, "--choose", "accept"], _instruction_mended),
    "erase": Writer(["delete", SECRET, "--erase", "--yes"], _erased),
    "uninstall": Writer(["uninstall"], _uninstalled),
}


def furnish(home, model):
    """All that the writers work on."""
    home.repository("shop", "git@example.com:acme/shop.git")
    (home.project / "AGENTS.md").write_text(OWN_RULES)
    (home.repository("blog", "git@example.com:acme/blog.git") / "CLAUDE.md").write_text("Posts are written in Org.\n")
    (home.path / ".codex").mkdir()
    (home.path / ".codex" / "config.toml").write_text(OWN_SETTINGS)
    (home.project / "CLAUDE.md").write_text(OWN_INSTRUCTIONS)
    (home.path / ".gemini").mkdir()
    (home.path / ".gemini" / "settings.json").write_text(json.dumps(OWN_GEMINI_SETTINGS))
    home.json("connect", "gemini", "--mine-with", "none")
    settled = {"project": "shop", "cues": ["x"], "triggers_checked": True, "conditions_checked": True}
    for id, text in zip([*IDS, SECRET], [*TEXTS, SECRET_TEXT], strict=True):
        home.note(id, text, id=id, title="A rule", **settled)
    home.note(PROCEDURE, STEPS, id=PROCEDURE, title="Cut a release", kind="procedure", **settled)
    home.note(RULE, "Use pnpm, not npm.", id=RULE, kind="convention", commands=["npm install"], **settled)
    home.json("sync")
    home.transcript(SAID, "Understood.", SECRET_TEXT, "Noted.")
    assert home.json("transcripts", "buyer")["results"]
    model.replies["extract"] = {"memories": [lesson(SAID)], "handoff": {"goal": "Seed the staging data"}}
    model.judges("add")


def kill_at_each_moment(home, writer, spare, *, step=1):
    """Returns the number of kills. `spare` is a folder outside the home, from which each try starts afresh."""
    shutil.copytree(home.path, spare, symlinks=True)
    kills = 0
    while True:
        done = home.run(sys.executable, "-c", _CRASHING, (step > 1) + kills * step, *writer.command)
        assert done.returncode in (0, -signal.SIGKILL), done.stderr
        recover(home, writer)
        shutil.rmtree(home.path)
        shutil.copytree(spare, home.path, symlinks=True)
        if done.returncode == 0:
            return kills
        kills += 1


def recover(home, writer):
    """After a failure nothing is torn, and running the command again finishes it."""
    if not writer.is_done(home):
        home.json(*writer.command)
        assert writer.is_done(home)
    for leftover in home.notes.glob(".memem-tmp-*"):  # which the server's housekeeping removes
        leftover.unlink()
    assert_whole(home, *TEXTS)
