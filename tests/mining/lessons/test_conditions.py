"""The conditions that the miner gives to rules, and which notes count as bans."""

import pytest

from memories import services
from memories.models import Memory
from memories.search import bans
from memories.vault import rescan, succession
from mining import tasks
from mining.lessons import enrichment
from tests.support import scenes
from tests.support.model import lesson


def keys_of(memory):
    return {key: value for key in succession.RULE_KEYS if (value := getattr(memory, key))}


@pytest.mark.parametrize(
    ("said", "given", "kept"),
    [
        ("Use pnpm, never npm", {"commands": ["npm install", "make deploy"]}, {"commands": ["npm install"]}),
        ("Always open PRs as drafts", {"commands": ["gh pr create"], "must_have": ["--draft"]}, None),
        ("Never write any in TypeScript", {"paths": ["*.ts"], "must_not_have": [": any"]}, None),
        ("Never add a Signed-off-by line", {"commands": ["git commit"], "must_not_have": ["Signed-off-by"]}, None),
        ("Never commit on main", {"commands": ["git commit"], "on_branches": ["main"]}, None),
        ("Always lint at the end", {"must_run": ["pnpm lint"]}, {"must_run": ["pnpm lint"], "at_finish": True}),
        ("Never leave a TODO in the code", {"must_not_have": ["TODO"], "unless": None}, {}),
        (
            "Take care with each commit on main",
            {"commands": ["git commit"], "must_run": ["./invented.sh"], "on_branches": ["main"]},
            {"commands": ["git commit"]},
        ),
    ],
)
def test_a_rule_stated_in_advance_keeps_the_keys_that_its_words_bear_out(home, mine, said, given, kept):
    dialogue = scenes.write(home, {"user": f"{said}. That goes for all our work."}, {"claude": "Understood."})

    mine(dialogue, lesson(said, said, kind="convention", **given))

    assert keys_of(Memory.objects.get()) == (given if kept is None else kept)
    assert enrichment.next_due() != "cues"


def test_a_rule_that_had_its_triggers_gets_its_conditions_once(home, model):
    old = {"kind": "convention", "cues": ["ship it"], "triggers_checked": True, "commands": ["gh pr create"]}
    home.note("drafts", "Open pull requests as drafts", id="drafts-note", **old)
    home.note("guard", "Pull requests start as drafts", id="guard-note", guard=True, **old)
    model.replies["cues"] = {"notes": [{"number": n, "cues": [], "must_have": ["--draft"]} for n in (1, 2)]}
    rescan.sync()

    tasks.chore(enrichment.next_due())

    assert list(Memory.objects.order_by("id").values_list("must_have", flat=True)) == [["--draft"], []]
    home.json("sync", "--rebuild")
    assert enrichment.next_due() is None


def test_a_correction_takes_over_conditions_unless_it_is_a_whole_rule_itself(home):
    old = services.draft("Open PRs as drafts", kind="convention", commands=["gh pr create"], must_have=["--draft"])
    reworded = services.draft("PRs start as drafts", kind="convention")
    ban = services.draft("Never run gh pr create", kind="convention", commands=["gh pr create"])

    assert keys_of(succession.successor(reworded, [old])) == keys_of(old)
    assert keys_of(succession.successor(ban, [old])) == {"commands": ["gh pr create"]}


@pytest.mark.parametrize(
    ("text", "keys", "is_ban"),
    [
        ("Use pnpm, never npm.", {"commands": ["npm install", "npm ci"]}, True),
        ("Use uv instead of pip", {"commands": ["pip install"]}, True),
        ("Don't force push", {"commands": ["git push --force"]}, True),
        ("不要用 npm，用 pnpm", {"commands": ["npm install"]}, True),
        ("Never edit files under src/generated/", {"paths": ["src/generated/**"]}, True),
        ("api.gen.ts is generated; do not edit it by hand.", {"paths": ["src/api.gen.ts"]}, True),
        ("Use pnpm, never npm install", {"commands": ["pnpm install"]}, False),
        ("Never commit secrets", {"commands": ["git commit"]}, False),
        ("Never push to main", {"commands": ["git push"]}, False),
        ("Never push without asking", {"commands": ["git push"]}, False),
        ("Never change the timeout in config.py", {"paths": ["config.py"]}, False),
        ("Commits are signed", {"commands": ["git commit"]}, False),
    ],
)
def test_only_a_note_that_forbids_its_triggers_outright_is_a_ban(home, text, keys, is_ban):
    assert bans.is_ban(services.draft(text, kind="convention", **keys)) is is_ban
