import pytest

from mining.sessions.messages import cut_paste
from mining.sources.failed_commands import MAX_ERROR_LINES, FailedCommands
from tests.support import secrets


def kept(*steps):
    """A step is a file that is edited, or a command with its output and exit status."""
    commands, speeches = FailedCommands(), []
    for step in steps:
        if isinstance(step, str):
            commands.edited(step)
        else:
            command, output, status = step
            speeches += commands.ran(command, output, failed=bool(status))
    return [(speech.kind, speech.text) for speech in speeches]


@pytest.mark.parametrize(
    ("failed", "cure"),
    [
        ("go build ./...", "CGO_ENABLED=0 go build ./..."),
        ("npm install", "pnpm install"),
        ("python app.py", "python3 app.py"),
        ("cd api && pytest -q", "uv run pytest"),
        ("pytest tests/a.py", "python -m pytest tests/a.py"),
        ("./deploy.sh", "bash deploy.sh --force"),
        ("make", "make CC=clang"),
        ("docker run \\\n -v a:b img", "sudo -u ops docker run -v a:b img"),
        ("git -C api push", "git push -u origin fix"),
        ("proxy gh pr list", "gh pr list"),
        ("mise exec -- cargo build", "cargo build"),
        ("pytest -q", "docker compose exec web pytest -q"),
        ("pnpm --filter web build", "cd apps/web && pnpm build"),
        ("node tools/seed.js", "cd tools && node seed.js"),
        ("pip install yaml", "pip install pyyaml"),
        ("git rebase origin/main", "git rebase --continue"),
        ("make", "make 2>&1 | tail -5"),
    ],
)
def test_the_command_that_then_does_the_same_job_is_the_cure(failed, cure):
    assert kept((failed, "error: no", 1), ("ls -la", "a b", 0), (cure, "plenty of output", 0), (cure, "", 0)) == [
        ("failure", "error: no"),
        ("cure", cure),
    ]


def test_a_cure_has_the_steps_that_led_to_it():
    steps = [("npm test", "ECONNREFUSED :5432", 1), ("docker compose up -d", "", 0), "/a/.env", ("npm test", "", 0)]

    assert kept(*steps)[1] == ("cure", "(edited .env)\ndocker compose up -d\nnpm test")


@pytest.mark.parametrize(
    "error",
    [
        "src/a.ts(3,1): error TS2304: Cannot find name 'x'.",
        "ModuleNotFoundError: No module named 'yaml'",
        "./main.go:5:2: undefined: run",
        "error[E0432]: unresolved import",
        "npm ERR! code ERESOLVE",
        "\x1b[31mFAILED\x1b[0m tests/test_a.py::test_b",
        "ld: cannot find -lssl",
        "Cannot connect to the Docker daemon",
        " ! [rejected] main -> main (fetch first)",
        "Error: connect ECONNREFUSED 127.0.0.1:5432",
    ],
)
@pytest.mark.parametrize("ending", ["2>&1 | tail -20", "| grep -v warn", "|| true", "; echo done"])
def test_a_failure_whose_status_is_hidden_is_kept(error, ending):
    ((kind, text),) = kept((f"make all {ending}", f"compiling\n{error}\nfinished", 0))

    assert kind == "failure" and text.endswith(error[-12:]) and "compiling" not in text


@pytest.mark.parametrize(
    "step",
    [
        ("cat build.log | tail", "error: an old one", 0),
        ("grep -rn TODO src", "", 1),
        ("git diff --exit-code", "+raise ValueError: no", 1),
        ("cd src && sed -n 1,9p a.py; python a.py", "ValueError: in the file's text", 0),
        ("npm test | tail", "12 passed, 0 failed, 0 errors\nok handles an error", 0),
        ("python report.py", "Error: a row of the report", 0),
    ],
)
def test_a_files_text_and_ordinary_output_are_left_out(step):
    assert kept(step) == []


def test_of_a_command_that_only_looks_just_its_own_complaint_is_kept():
    output = "error: in the first file\ncat: b.yml: No such file or directory"

    assert kept(("cat a.log b.yml", output, 1)) == [("failure", "cat: b.yml: No such file or directory")]


def test_a_test_that_is_being_written_is_left_out_unless_its_surroundings_stopped_it():
    red, green = ("pytest -q", "FAILED test_tax - assert 1 == 2", 1), ("pytest -q", "1 passed", 0)
    assert kept("/shop/tests/test_tax.py", red, "/shop/tax.py", green) == []
    assert kept("/shop/src/tax.test.ts", ("npx vitest run", "FAIL tax", 1)) == []
    assert kept(red, ("cat > tax.py <<EOF\nRATE = 2\nEOF", "", 0), green) == []
    assert [kind for kind, _ in kept(red, "/shop/tax.py", ("TZ=UTC pytest -q", "", 0))] == ["failure", "cure"]
    assert [kind for kind, _ in kept(red, "/shop/pytest.ini", green)] == ["failure", "cure"]

    no_database = ("pytest -q", "OperationalError: connection refused", 1)
    assert kept("/shop/tests/test_tax.py", no_database, ("make db", "", 0), green) == [
        ("failure", "OperationalError: connection refused"),
        ("cure", "make db\npytest -q"),
    ]


def test_a_failure_is_bounded_and_redacted_and_has_no_text_that_it_wrote():
    secret = secrets.token()
    output = f"error: bad token {secret}\n" + "".join(f"error: {'x' * length}\n" for length in range(1, 900))
    command = f"cat > a.py <<'EOF'\nthe file's text\nEOF\nTOKEN={secret} python a.py"

    (speech,) = FailedCommands().ran(command, output, failed=True)

    assert speech.text.startswith("error: bad token [REDACTED]") and len(speech.text.splitlines()) == MAX_ERROR_LINES
    assert len(speech.text) < 2000 and secret not in speech.about and "file's text" not in speech.about


def test_a_huge_paste_is_cut_to_its_ends_and_one_error_line_of_each_shape():
    routine = "".join(f"INFO request {number} served\nWARN retry {number} failed\n" for number in range(8000))
    text = cut_paste(f"Why is it down?\n{routine}FATAL the pool is exhausted\n{routine}Never restart it by hand.")

    assert text.startswith("Why is it down?") and text.endswith("Never restart it by hand.")
    assert "FATAL the pool is exhausted" in text and len(text) < 13_000


@pytest.mark.parametrize(
    ("again", "output"),
    [
        ("make lint | grep -c unused", "3"),
        ("make lint 2>&1 | head -1", "checking"),
        ("make lint >/dev/null; echo $?", "2"),
        ("make lint || true", "2 files would be reformatted"),
        ("make lint --help", "Usage: make"),
        ("make clean", ""),
    ],
)
def test_a_command_that_is_not_seen_to_work_is_no_cure(again, output):
    said = kept(("make lint", "1 files would be reformatted", 1), (again, output, 0))

    assert "cure" not in [kind for kind, _ in said]


@pytest.mark.parametrize(
    ("failed", "other"),
    [
        ("gh pr checks 12", "gh pr comment 12"),
        ("git branch -d old-work", "git branch --show-current"),
        ("git rebase origin/main", "git rebase --abort"),
        ("pytest", "pip install pytest"),
        ("./deploy.sh", "rm deploy.sh"),
        ('sqlite3 shop "select total from orders where paid"', "sqlite3 shop .tables"),
    ],
)
def test_another_job_of_the_same_program_is_no_cure(failed, other):
    assert kept((failed, "error: no", 1), (other, "", 0)) == [("failure", "error: no")]


def test_the_cure_is_that_of_the_command_which_the_error_names():
    failed = ("git branch -d old && git push origin", "error: the branch 'old' is not fully merged", 1)

    assert kept(failed, ("git push origin", "", 0), ("git branch -D old", "", 0))[1:] == [
        ("cure", "git push origin\ngit branch -D old")
    ]


def test_a_change_of_folder_is_part_of_the_cure():
    assert kept(("make", "error: no", 1), ("cd api", "", 0), ("make", "", 0))[1] == ("cure", "cd api\nmake")


@pytest.mark.parametrize(
    ("output", "error"),
    [
        (
            '$ fmt --check\nsrc/a.ts needs formatting\nerror: script "lint" exited with code 1',
            'src/a.ts needs formatting\nerror: script "lint" exited with code 1',
        ),
        (
            "The following paths are ignored:\ndist\nhint: Use -f.\nhint: Turn this off\nhint: with git config",
            "The following paths are ignored:\ndist",
        ),
        (
            "[vet] a.go:3:1: x is never used\n[vet]   x := err\n[vet]   ^\n[vet] ERROR task failed",
            "[vet] a.go:3:1: x is never used\n[vet] ERROR task failed",
        ),
        (
            "Auto-merging a\nCONFLICT (content): Merge conflict in a\nAutomatic merge failed",
            "CONFLICT (content): Merge conflict in a\nAutomatic merge failed",
        ),
    ],
)
def test_a_failure_keeps_its_cause(output, error):
    assert kept(("make check", output, 1)) == [("failure", error)]


@pytest.mark.parametrize("error", ["(eval):1: no matches found: *.md", "/bin/bash: line 1: x: unbound variable"])
@pytest.mark.parametrize("step", [("ls *.md", 1), ("ls *.md | wc -l", 0), ("lint *.md | tail", 0)])
def test_the_shells_own_error_is_a_failure(step, error):
    assert kept((step[0], error, step[1])) == [("failure", error)]


def test_a_silent_failure_is_kept_only_with_its_cure():
    silent = ("curl -sf localhost:8000", "", 7)

    assert kept(silent) == kept(silent, (silent[0], "up", 0)) == []
    assert [kind for kind, _ in kept(silent, ("make serve", "", 0), (silent[0], "up", 0))] == ["failure", "cure"]


def test_a_listed_name_is_not_the_complaint_of_the_program_of_that_name():
    assert kept(("ls && test -f .env", "src\ntest", 1)) == []
