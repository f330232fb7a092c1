import json
import os
import re
import shutil

import pytest

from memem_site import management
from memem_site.cli import translate_original_flags
from memem_site.config import Config, load_config
from memories.errors import MememError
from memories.models import Memory
from tests.support.commands import run_json
from tests.support.tools import FIXTURES, ROOT


def checks(home, *flags, **env):
    done = home.memem("doctor", "--json", *flags, **env)
    report = json.loads(done.stdout)
    assert done.returncode == (report["verdict"] == "FAILING")
    assert all(check["fix"] for check in report["checks"] if not check["ok"])
    return report["verdict"], {check["name"] for check in report["checks"] if not check["ok"]}


def test_three_first_uses_at_once_share_one_database(bare_home):
    savers = [bare_home.spawn("save", f"Note number {word}") for word in ("one", "two", "three")]

    assert [each.wait(120) for each in savers] == [0, 0, 0]
    assert bare_home.json("status").items() >= {"problems": [], "projects": {"general": 3}}.items()


@pytest.mark.parametrize(
    ("arguments", "env", "cause"),
    [
        (["list"], {"MEMEM_DAILY_CALLS": "many"}, "MEMEM_DAILY_CALLS is 'many'"),
        (["status"], {"MEMEM_DIR": "/dev/null/state"}, "MEMEM_DIR"),
        (["save", "x"], {"MEMEM_OBSIDIAN_VAULT": "/dev/null/vault"}, "vault is unavailable"),
        (["list"], {"MEMEM_MODEL_URL": "localhost:11434"}, "MEMEM_MODEL_URL is wrong: url scheme"),
        (["mine", "missing.jsonl"], {}, "not a transcript"),
        (["import", "missing.md"], {}, "no such file"),
        (["recall", "x", "--limit", "0"], {}, "--limit"),
        (["transcripts"], {}, "a query or --open"),
        (["forget", "aaaa1111", "--project", "shop"], {}, "a session or --project"),
        (["mine", "--pause", "--resume"], {}, "--pause or --resume"),
        (["save", "中文"], {"LC_ALL": "POSIX", "PYTHONUTF8": "0"}, "set PYTHONUTF8=1"),
        (["save", os.fsdecode("中文".encode("gbk"))], {}, "not UTF-8"),
        (["recent", "--since", "soon"], {}, "is not a day"),
        (["delete", "aaaa1111", "--erasee"], {}, "--erasee"),
        (["--mine-session"], {}, "needs a transcript"),
        (["frobnicate"], {}, "not a command"),
    ],
)
def test_a_failure_is_one_line_that_names_the_cause(home, arguments, env, cause):
    done = home.memem(*arguments, **env)

    assert done.returncode and done.stdout == "" and done.stderr.count("\n") == 1 and cause in done.stderr


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16"])
def test_config_toml_is_read_and_the_environment_wins(home, codec):
    (home.state / "config.toml").write_bytes("# 设置\r\ndaily_calls = 7\r\n".encode(codec))

    assert home.json("status")["calls"]["cap"] == 7
    assert home.json("status", MEMEM_DAILY_CALLS="9")["calls"]["cap"] == 9


@pytest.mark.parametrize(("value", "cause"), [('"notes"', "should start with /"), (r'"C:\Users"', "single quotes")])
def test_a_vault_path_in_config_toml_must_be_whole(home, value, cause):
    (home.state / "config.toml").write_text(f"obsidian_vault = {value}")

    assert cause in home.memem("list").stderr and not list(home.project.iterdir())


def test_doctor_gives_each_verdict_and_mends_drift(home, claude_api, save):
    save("Redis is on 6379.")
    assert checks(home) == ("HEALTHY", set())
    assert checks(home, ANTHROPIC_API_KEY="") == ("DEGRADED", {"claude login"})

    home.note("new", "A new note.")
    assert checks(home) == ("DEGRADED", {"mirror"})
    assert checks(home, "--fix") == ("HEALTHY", set())

    shutil.rmtree(home.vault)
    assert checks(home, "--fix")[0] == "FAILING" and not home.vault.exists()
    (home.state / "memem.db").write_text("junk" * 1000)
    assert checks(home, "--fix")[0] == "FAILING" and not home.vault.exists()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (["--status", "--json"], ["status", "--json"]),
        (["--recall", "two", "words"], ["recall", "two words"]),
        (["--assemble-context", "a query", "shop"], ["brief", "a query", "--project=shop"]),
        (["--assemble-context", "a query"], ["brief", "a query"]),
        (["--recall", "--json", "two", "words"], ["recall", "two words", "--json"]),
        (["--assemble-context", "a query", "my", "shop"], ["brief", "a query", "--project=my shop"]),
        (["--miner-stop"], ["mine", "--pause"]),
    ],
)
def test_the_originals_flags(old, new):
    assert translate_original_flags(old) == new


@pytest.mark.parametrize("text", ["--force is banned here", "- Use the helper"])
def test_a_text_may_begin_with_a_dash(home, text):
    assert run_json("show", run_json("save", text)["id"])["content"] == text


@pytest.mark.parametrize("text", ["--json", "-h"])
def test_after_two_dashes_a_flag_is_text(home, capsys, text):
    management.run("save", ["--json", "--", text])

    assert Memory.objects.get(id=json.loads(capsys.readouterr().out)["id"]).content == text


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["save", "--dry-run"], "No such option: --dry-run"),
        (["save", "--title", "--project", "shop"], "--title needs a value"),
        (["import", "NOTES.md", "--project", "--dry-run"], "--project needs a value"),
    ],
)
def test_a_flag_is_never_taken_for_a_text_or_a_value(home, capsys, monkeypatch, words, cause):
    (home.project / "NOTES.md").write_text("Prices are integer cents.\n")
    monkeypatch.chdir(home.project)

    with pytest.raises(SystemExit, match="2"):
        management.run(words[0], words[1:])

    assert cause in capsys.readouterr().err and not Memory.objects.exists()


def test_json_may_come_before_the_command(home):
    assert json.loads(home.memem("--json", "list").stdout)["total"] == 0


def test_status_tells_of_a_pause_once_and_doctors_details_line_up(home, capsys):
    run_json("mine", "--pause")
    management.run("status", [])
    assert capsys.readouterr().out.count("paused") == 1

    checks = run_json("doctor")["checks"]
    management.run("doctor", [])
    column = len("ok  ") + max(len(check["name"]) for check in checks) + 2
    rows = re.findall(r"(?m)^(?:ok|!!).*", capsys.readouterr().out)
    assert [row[column:] for row in rows] == [check["detail"].splitlines()[0] for check in checks]


def test_config_toml_as_people_type_it(home):
    file = home.state / "config.toml"
    file.write_text('embedding_model = "some/model "')
    assert load_config().embedding_model == "some/model"

    for text, cause in {'exclude = "~/a"\nMEMEM_EXCLUDE = "~/b"': "set twice", "guard = False": "lower case"}.items():
        file.write_text(text)
        with pytest.raises(MememError, match=cause):
            load_config()
    file.unlink()


def test_djangos_own_checks_pass_and_no_migration_is_missing(home):
    for arguments in (["check", "--fail-level", "WARNING"], ["makemigrations", "--check", "--dry-run"]):
        done = home.memem(*arguments)
        assert done.returncode == 0, done.stdout + done.stderr


def test_the_demo_mines_recalls_serves_and_leaves_nothing(bare_home):
    demo = bare_home.spawn("demo", TMPDIR=str(bare_home.project))
    output = ""
    while "/admin/" not in output:
        line = demo.stdout.readline()
        assert line, output
        output += line
    demo.terminate()

    assert demo.wait(60) == 0
    report, _, start, stop = re.split("Yesterday you|Today's session|It tries", output)
    assert re.search(r"4  r\d+ .*update the changelog", report, re.IGNORECASE)
    assert "Never run npm install" in start and "prisma generate" in start
    assert "this call was stopped" in stop and "workspace links" in stop
    assert [each.name for each in bare_home.path.rglob("*")] in (["bin", "shop"], ["shop", "bin"])


def test_a_project_with_packages_of_the_same_names_does_not_shadow_ours(home):
    for name in ("memories", "hooks"):
        (home.project / name).mkdir()
        (home.project / name / "__init__.py").write_text("raise SystemExit('theirs')")

    assert home.json("open", "--print", PYTHONPATH=".", DJANGO_SETTINGS_MODULE="theirs.settings")["url"]


def test_what_release_0_1_stored_opens_whole(bare_home):
    shutil.copytree(FIXTURES / "release-0.1" / "state", bare_home.state)
    shutil.copytree(FIXTURES / "release-0.1" / "vault", bare_home.vault)

    status = bare_home.json("status")

    assert status["memories"] == {"active": 6, "deprecated": 1, "held": 1} and status["problems"] == []
    assert "5434" in bare_home.json("recall", "port 5433")["results"][0]["content"]
    assert bare_home.json("transcripts", "openpyxl")["results"][0]["project"] == "报表"
    assert len(bare_home.json("events")["events"]) == 9


def test_the_reference_names_every_setting_with_its_default():
    rows = dict(
        re.findall(r"(?m)^\| `(MEMEM_\w+)` \| (.*?) \|", (ROOT / "docs" / "configuration.md").read_text("utf-8"))
    )
    defaults = {f"MEMEM_{name.upper()}": field.default for name, field in Config.model_fields.items()}

    assert rows.keys() - defaults.keys() == {"MEMEM_VENV", "MEMEM_SKIP_SYNC", "MEMEM_OFF", "MEMEM_HOOK_DISABLE"}
    for name, default in defaults.items():
        default = ":".join(map(str, default)) if isinstance(default, list) else default
        assert rows[name] == (f"`{int(default) if default is True else default}`" if default else "none")


def test_the_reference_names_every_command_with_its_flags(home, capsys):
    rows = dict(re.findall(r"(?m)^\| `(\w+)([^`]*)` \|", (ROOT / "docs" / "commands.md").read_text("utf-8")))

    assert tuple(rows) == tuple(re.findall(r"(?m)^  (\w+)", home.memem("help").stdout))
    for name in rows:
        management.run(name, ["--help"])
        usage = " ".join(re.findall(r"(?m)^  (--[\w-]+)", capsys.readouterr().out))
        assert set(re.findall(r"--[\w-]+", usage)) - {"--help"} == set(re.findall(r"--[\w-]+", rows[name])), name
