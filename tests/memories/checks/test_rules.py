"""The pure judge of rules, and matching what a command does however it is spelled."""

import shlex
import subprocess
from dataclasses import replace
from datetime import date
from itertools import takewhile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memories.checks import outcomes
from memories.checks.rules import Checkout, Work, judge, judge_call
from memories.checks.steps import Call
from memories.notes.note import Note

ROOT = Path("/code/shop")
FINISH = object()
DAY = date(2026, 1, 1)
TRAILER = "git commit -m \"$(cat <<'EOF'\nFix it\n\nCo-authored-by: Bot\nEOF\n)\""


def rule(**keys):
    return Note(id="r", title="Rule", content="Rule", created=DAY, updated=DAY, **keys)


def edit(file, added=""):
    return Call(added={file: added}).steps(str(ROOT))


def run(line):
    return Call(command=line).steps(str(ROOT))


def failing(line, output=""):
    return outcomes.as_done(Call(command=line), str(ROOT), output, failed=not output)


def verdict(note, call, *earlier, branch="main", root=ROOT):
    """None if the rule was not due, "" if it was kept, and else what was wrong."""
    work = Work()
    for each in earlier:
        work.add([replace(step, succeeded=step.succeeded is not False) for step in each])
    checkout = Checkout(root, branch, [note])
    found = judge_call(work.end_turn() if call is FINISH else call, work.steps, lambda folder: checkout)
    return found[0].wrong if found else None


@pytest.mark.parametrize(
    ("banned", "line"),
    [
        ("git push --force", "git push -f origin main"),
        ("git push -f", "git push --force"),
        ("rm -rf", "rm -fr x"),
        ("rm -rf", "rm -r -f x"),
        ("rm -rf", "rm --force -R x"),
        ("npm install", "npm i left-pad"),
        ("npm i", "npm install"),
        ("npm install", "npm --prefix web i"),
        ("pnpm deploy", "pnpm --filter web run deploy"),
        ("npm run deploy", "npm run-script deploy"),
        ("pip install", "pip3.12 install x"),
        ("pip install", "python3.12 -m pip install x"),
        ("pip", "pip3 install x"),
        ("docker compose down -v", "docker-compose down --volumes"),
        ("git commit --no-verify", "git commit -nm wip"),
        ("npm install", "command npm install"),
        ("npm install", "mise exec node@20 -- npm install"),
        ("npm install", "docker compose exec -T web npm install"),
        ("npm install", "a-wrapper-from-next-year --profile dev npm install"),
        ("make", "doppler run -- make"),
        ("prisma migrate reset", "pnpm prisma migrate reset"),
        ("prisma migrate reset", "npx prisma@latest migrate reset"),
        ("npm install", "bash -euo pipefail -c 'cd web; npm install'"),
        ("npm install", 'eval "npm install"'),
        ("npm install", "eval npm install"),
        ("npm install", "docker exec web sh -c 'npm install'"),
        ("npm install", "bash <<EOF\nnpm install\nEOF"),
        ("npm install", "ssh web bash <<EOF\nnpm install\nEOF"),
        ("rm -rf", "find . -name dist -exec rm -rf {} +"),
        ("./deploy.sh", "bash deploy.sh"),
        ("git stash", "git stash pop"),
        ("git push origin main", "git push origin HEAD:refs/heads/main"),
        ("git push --force", "git push origin +fix"),
        ("git push --delete", "git push origin :fix"),
        ("npm install", "echo $((1<<20)); npm install"),
        ("npm install", "echo $'don\\'t'; npm install"),
        ("npm install", f"cat <<EOF\n{'text ' * 13_000}\nEOF\nnpm install"),
        ("npm install", 'echo "never closed; npm install'),
    ],
    ids=lambda value: value[:50],
)
def test_a_ban_holds_in_any_spelling(banned, line):
    assert verdict(rule(commands=[banned]), run(line))


@pytest.mark.parametrize(
    ("banned", "line"),
    [
        ("npm install", "echo npm install"),
        ("npm install", "sudo grep -r npm install"),
        ("npm install", "git commit -m 'Stop using npm install'"),
        ("npm install", "pnpm install"),
        ("npm install", "npm install --help"),
        ("make", "brew install make"),
        ("make", "command -v make"),
        ("make", "which make"),
        ("prisma", "pnpm add -D prisma"),
        ("rm", "docker rm web"),
        ("rm", "pnpm rm left-pad"),
        ("rm -rf", "rm -f x"),
        ("./deploy.sh", "chmod +x deploy.sh"),
        ("./deploy.sh", "some-linter check deploy.sh"),
        ("git stash", "git stash list"),
        ("git stash", "git --no-pager stash list"),
        ("git clean", "git clean -nd"),
        ("pytest", "pgrep -f pytest"),
        ("git push", "git push --dry-run"),
        ("git push --force", "git push --force-with-lease --follow-tags"),
        ("git push --no-verify", "git push -n"),
        ("git commit --amend", "git commit -am wip"),
        ("python2", "python3 x.py"),
    ],
)
def test_mentioning_or_looking_breaks_no_ban(banned, line):
    assert verdict(rule(commands=[banned]), run(line)) is None


@pytest.mark.parametrize(
    "line",
    [
        "sed -i 's/a/b/' gen/api.ts",
        "sed -i '' -e 's/a/b/' gen/api.ts",
        "echo x > gen/api.ts",
        "cat x >> ./gen/api.ts",
        "echo x | sudo tee -a /code/shop/gen/api.ts",
        "mv gen/api.ts /tmp",
        "cp /tmp/api.ts gen",
        "cd gen && rm api.ts",
        "rm -rf gen",
        "(cd web && ls); echo x > gen/api.ts",
        "cd web && ls && cd - && rm gen/api.ts",
        'cd "$(git rev-parse --show-toplevel)" && rm gen/api.ts',
        "perl -0pi -e 's/a/b/' gen/api.ts",
        "cp -t gen /tmp/api.ts",
        "rm gen/*.ts",
        "find gen -type f -exec sed -i 's/a/b/' {} +",
        r"find . -name '*.ts' -not -name '*.md' -exec perl -pi -e 's/a/b/' {} \;",
        "find gen -name 'api.*' -delete",
        "find gen -type f -exec mv {} /tmp ;",
        "find . -name '*.ts' -print0 | xargs -0 sed -i 's/a/b/'",
        "grep -l old gen/*.ts | xargs -I {} sed -i 's/a/b/' {}",
    ],
)
def test_a_guarded_file_is_guarded_from_the_shell(line):
    assert verdict(rule(paths=["gen/api.ts"]), run(line))


@pytest.mark.parametrize(
    "line",
    [
        *("sed -n 1p gen/api.ts", "cp gen/api.ts /tmp", "cat gen/api.ts > x", "cd; rm gen/api.ts", "rm gen/*.js"),
        *("find gen -exec grep -i x {} +", "find . -name '*.pyc' -delete", "find src -exec sed -i s/a/b/ {} +"),
        *("find gen -type f | xargs wc -l", "find gen -type f -exec cp {} /tmp ;"),
    ],
)
def test_reading_a_guarded_file_is_free(line):
    assert verdict(rule(paths=["gen/api.ts"]), run(line)) is None


def test_the_disk_tells_what_a_glob_reaches_and_what_is_only_build_output(home, monkeypatch):
    root = home.repository("shop")
    (root / "gen").mkdir()
    (root / "gen/api.ts").touch()
    (root / ".gitignore").write_text("dist/\n[z-a]\n.env\n*.pyc\n")
    (root / "gen/api.pyc").touch()
    (root / "gen/.gitignore").write_text("out\n!kept.pyc\n")
    monkeypatch.delattr(subprocess, "Popen")  # a hook with nothing to say starts no process

    def is_broken(note, line):
        return bool(verdict(note, Call(command=line).steps(str(root)), root=root))

    assert is_broken(rule(paths=["gen/"]), "find . -name '*.ts' -exec sed -i s/a/b/ {} +")
    assert not is_broken(rule(paths=["gen/"]), "find . -name '*.pyc' -delete")
    lint = rule(commands=["git commit"], must_run=["make lint"])
    assert not is_broken(lint, "touch a.py && make lint && rm -rf dist && echo x > dist/a.js && git commit")
    assert not is_broken(lint, "touch gen/out/a.js gen/b.pyc && git commit")
    assert is_broken(lint, "touch gen/kept.pyc && git commit") and is_broken(lint, "touch out/a.js && git commit")
    assert is_broken(lint, "make lint && rm -rf gen && git commit")
    assert is_broken(replace(lint, paths=[".env"]), "echo A=1 >> .env && git commit")


def test_a_step_knows_the_folder_that_it_acts_in():
    found = run("cd ../web && make && timeout 60 git -C ../api push; ls")

    assert [str(step.folder) for step in found] == ["/code/shop", "/code/web", "/code/api", "/code/web"]


def test_must_run_counts_from_the_last_edit_that_its_paths_cover():
    lint = rule(commands=["git commit"], must_run=["pnpm lint"], paths=["src"])
    commit = run("git commit -m x")

    assert "pnpm lint" in verdict(lint, commit, edit("src/a.ts"))
    assert "pnpm lint" in verdict(lint, commit, edit("src/a.ts"), run("pnpm lint"), run("sed -i s/a/b/ src/a.ts"))
    assert verdict(lint, commit, edit("src/a.ts"), run("pnpm run lint"), edit("README.md")) == ""
    assert verdict(lint, run("pnpm lint && git commit -m x"), edit("src/a.ts")) == ""
    assert verdict(lint, commit, edit("README.md")) is None
    assert verdict(rule(commands=["git push"], must_run=["make"]), run("git commit -am x && git push"), edit("a.py"))
    assert verdict(lint, commit, edit("src/a.ts"), commit) is None
    assert verdict(lint, edit("src/b.ts"), edit("src/a.ts")) is None


def test_only_the_latest_run_whose_end_is_known_counts():
    lint = rule(commands=["git commit"], must_run=["make lint"])
    passed = (run("git commit -m x"), edit("a.py"), run("make lint"))

    assert verdict(lint, *passed, failing("make lint"))
    assert verdict(lint, *passed, failing("make lint 2>&1 | tail", "make: *** [lint] Error 1"))
    assert verdict(lint, *passed, failing("make lint | grep warning")) == ""
    assert verdict(lint, *passed, failing("make lint"), run("make lint")) == ""


@pytest.mark.parametrize(
    ("line", "branch", "is_broken"),
    [
        ("git push origin HEAD:main", "fix", True),
        ("git push origin fix +fix:refs/heads/main", "fix", True),
        ("git -C . push -u origin main", "fix", True),
        ("git push origin :main", "fix", True),
        ("git push origin HEAD", "main", True),
        ('git push origin "$(git branch --show-current)"', "main", True),
        ("git push origin main:backup", "main", False),
        ("git push -u origin fix", "main", False),
    ],
)
def test_a_push_acts_on_the_branches_that_it_pushes_to(line, branch, is_broken):
    assert bool(verdict(rule(commands=["git push"], on_branches=["main"]), run(line), branch=branch)) == is_broken


def test_at_finish_is_due_after_edits_in_this_repository():
    lint = rule(must_run=["make lint"], at_finish=True)

    assert verdict(lint, FINISH, edit("a.py"))
    assert verdict(lint, FINISH, edit("a.py"), run("make lint")) == ""
    assert verdict(lint, FINISH, edit("/tmp/scratch.py"), run("make > $TMPDIR/out; make | tee out.log")) is None
    assert verdict(rule(commands=["git commit"], must_run=["make lint"]), FINISH, edit("a.py")) is None


def test_must_have_and_unless():
    draft = rule(commands=["gh pr create"], must_have=["--draft"], unless=["hotfix"])

    assert "--draft" in verdict(draft, run("gh pr create --fill"))
    assert verdict(draft, run("gh pr create -d")) == verdict(draft, run("gh pr create -t 'Hotfix: x'")) == ""


def test_must_not_have_reads_messages_and_added_lines():
    trailer = rule(commands=["git commit"], must_not_have=["Co-Authored-By"])
    no_any = rule(paths=["*.ts"], must_not_have=["any"])

    assert verdict(trailer, run(TRAILER))
    assert verdict(trailer, run("printf 'x\\n\\nCo-Authored-By: Bot' | git commit -F -"))
    assert verdict(trailer, run("git commit -m x && git log | grep Co-Authored-By")) == ""
    assert verdict(no_any, edit("src/a.ts", "let a: any")) and verdict(no_any, run("echo 'let a: any' >> src/a.ts"))
    assert verdict(no_any, edit("src/a.ts", "let company: Many")) == ""
    assert verdict(no_any, run("sed -i 's/: any/: unknown/' a.ts")) == ""
    assert verdict(trailer, run("git log -1 --format=%B | grep -v Co-Authored-By | git commit --amend -F -")) == ""
    assert verdict(trailer, run("echo 'Co-Authored-By: Bot' > /tmp/message && git commit -F /tmp/message"))
    assert verdict(no_any, edit("notes.md", "any")) is None


def test_must_change_only_reminds():
    docs = rule(commands=["git commit"], paths=["api"], must_change=["docs"])
    [commit] = run("git commit -m x")

    found = judge(docs, commit, edit("api/a.py"), Checkout(ROOT, "main"))

    assert found.wrong and not found.may_stop
    assert verdict(docs, [commit], edit("docs/a.md"), edit("api/a.py")) == ""


def test_on_branches_follows_a_switch_in_the_same_line():
    not_on_main = rule(commands=["git commit"], on_branches=["main"])

    assert verdict(not_on_main, run("git commit -m x"))
    assert verdict(not_on_main, run("git commit -m x"), branch="fix") is None
    assert verdict(not_on_main, run("git checkout -b fix && git commit -m x")) is None
    assert verdict(not_on_main, run("git -C . checkout -q -b fix && git commit -m x")) is None
    assert verdict(not_on_main, run("git -C ../api checkout -b fix && git commit -m x"))
    assert verdict(not_on_main, run("git switch main && git commit -m x"), branch="fix")


@pytest.mark.parametrize("named", ["create_pr", "mcp__github__create_pr", "mcp_github_create_pr"])
def test_an_mcp_tool_is_named_as_a_command_is(named):
    draft = rule(commands=[named], must_have=['"draft": true'])

    def call(**arguments):
        return Call(mcp_tool="mcp__plugin_x_github__create_pr", arguments=arguments).steps(str(ROOT))

    assert verdict(draft, call(draft=False)) and verdict(draft, call(draft=True)) == ""


WRAPPERS = st.lists(st.from_regex(r"w[a-z]{5}( --[a-z]{2,6})?( --)?", fullmatch=True), max_size=3)
OPTIONS = st.sampled_from(["-rf", "-fr", "-r -f", "-v -f -R", "--recursive --force", "-rfv"])


@given(WRAPPERS, OPTIONS, st.sampled_from(["{}", "cd x && {}", "({}) | tee log", "A=1 {} 2>&1"]), st.booleans())
def test_no_wrapper_or_spelling_hides_a_banned_command_and_no_mention_is_one(wrappers, options, shape, as_script):
    line = shape.format(" ".join([*wrappers, "rm", options, "build"]))
    ban = rule(commands=["rm -rf"])

    assert verdict(ban, run(f"bash -c {shlex.quote(line)}" if as_script else line))
    assert verdict(ban, run(f"echo {shlex.quote(line)}")) is None


@given(st.lists(st.sampled_from(["edit", "lint", "failed lint", "commit", "other"]), max_size=8))
def test_must_run_is_broken_exactly_when_an_uncommitted_edit_is_unchecked(history):
    calls = {"edit": edit("a.py"), "lint": run("make lint"), "commit": run("git commit -m x"), "other": run("ls")}
    calls["failed lint"] = failing("make lint")
    uncommitted = list(takewhile(lambda each: each != "commit", reversed(history)))
    last = next((each for each in uncommitted if each != "other"), None)

    found = verdict(rule(commands=["git push"], must_run=["make lint"]), run("git push"), *map(calls.get, history))

    assert bool(found) == ("edit" in uncommitted and last != "lint")


NAMES = st.sampled_from(["main", "fix", "release/1"])
WORDS = st.lists(st.sampled_from(["ticket", "wip", "hotfix"]), max_size=2, unique=True)


@given(st.lists(NAMES, max_size=2), WORDS, WORDS, WORDS, NAMES, WORDS)
def test_conditions_combine_as_the_manual_says(on_branches, must_have, must_not_have, unless, branch, said):
    keys = {"on_branches": on_branches, "must_have": must_have, "must_not_have": must_not_have, "unless": unless}

    found = verdict(rule(commands=["git commit"], **keys), run(f"git commit -m '{' '.join(said)}'"), branch=branch)

    fails = (must_have and not set(must_have) & set(said)) or set(must_not_have) & set(said)
    is_due = not on_branches or branch in on_branches
    assert (found is not None) == is_due
    assert bool(found) == bool(is_due and not set(unless) & set(said) and (fails or not (must_have or must_not_have)))
