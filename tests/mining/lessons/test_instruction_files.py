"""Review offers to mend a line of CLAUDE.md that contradicts a note, or that keeps causing a failure."""

import pytest

from memories import queries, services
from memories.curation import review
from memories.errors import MememError
from memories.projects import scope_of
from mining import worker
from mining.habits import counting
from mining.lessons import instructions
from tests.support.commands import run_json
from tests.support.mining import mine
from tests.support.model import lesson
from tests.support.transcripts import Script

RULE = "Use pnpm, not npm."
TEXT = "# Blog\n\nBe kind.\n- Install with `npm install`.\n"
ERROR = "error: SHOP_TARGET is not set"


@pytest.fixture
def file(home):
    root = home.repository("blog")
    scope_of(str(root))
    return root / "CLAUDE.md"


def questions():
    instructions.check()
    return list(review.open_questions())


@pytest.mark.parametrize(
    ("line", "note", "mended"),
    [
        ("- Install with `npm install`.", RULE, "- Install with `pnpm install`."),
        ("Write tests with Jest.", "We moved from Jest to Vitest.", "Write tests with Vitest."),
        ("1. Be kind. Always squash commits.", "Never squash commits.", "1. Be kind. Never squash commits."),
        ("- Never rebase feature branches", "Always rebase feature branches.", "- Always rebase feature branches"),
        ("The dev server runs on port 3000.", "The dev server runs on port 4000.", "The dev server runs on port 4000."),
        ("- 用 npm 安装依赖", "用 pnpm，不要用 npm。", "- 用 pnpm 安装依赖"),
        ("```sh\nnpm test\n```", RULE, "```sh\npnpm test\n```"),
    ],
)
def test_a_contradicted_line_is_mended_on_a_yes(file, save, line, note, mended):
    file.write_text(f"# Blog\n\n{line}\n", "utf-8")
    save(note, project="blog", kind="convention")

    [question] = questions()
    assert file.read_text("utf-8") == f"# Blog\n\n{line}\n"
    review.settle(question, "accept")

    assert file.read_text("utf-8") == f"# Blog\n\n{mended}\n" and not questions()


@pytest.mark.parametrize(
    ("line", "note"),
    [
        ("Never use npm.", RULE),
        ("Use pnpm instead of npm.", RULE),
        ("The package is published to the npm registry on each release.", RULE),
        ("Commit often.", "Never commit on main."),
        ("Always push your branch.", "Never push without running the tests."),
        ("Staging runs on port 3000.", "Production runs on port 4000."),
        ("<!-- Use npm. -->", RULE),
    ],
)
def test_a_line_that_agrees_or_is_about_something_else_is_left_alone(file, save, line, note):
    file.write_text(line)
    save(note, project="blog", kind="convention")

    assert not questions()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_command_names_the_line_and_keeps_the_rest_of_the_file(file, save, encoding):
    file = file.with_name("AGENTS.md")
    file.write_text(TEXT, encoding, newline="\r\n")
    before = file.read_bytes()
    memory = save(RULE, project="blog")

    [waiting] = run_json("review")["waiting"]
    assert f"{file}, line 4" in waiting["reason"]
    assert "-- Install with `npm install`.\n+- Install with `pnpm install`." in waiting["diff"]

    run_json("review", memory.id, "--choose", "accept")
    assert file.read_bytes() == TEXT.replace("npm", "pnpm").replace("\n", "\r\n").encode(encoding)

    run_json("undo")
    assert file.read_bytes() == before and len(questions()) == 1


def test_an_agent_cannot_accept_an_edit_of_its_own_instructions(home, model, file, save):
    file.write_text(TEXT)
    memory = save(RULE, project="blog")
    home.configure(CLAUDECODE=1)

    with pytest.raises(MememError, match="Only the user can accept"):
        run_json("review", memory.id, "--choose", "accept")

    assert file.read_text() == TEXT


def test_a_dismissed_line_is_not_asked_about_again(file, save):
    file.write_text(TEXT)
    save(RULE, project="blog")
    review.settle(questions()[0], "dismiss")

    file.write_text(f"A new first line.\n{TEXT}")

    assert not questions()


def test_the_user_may_keep_the_line_and_retire_the_note(file, save):
    file.write_text(TEXT)
    memory = save(RULE, project="blog")

    review.settle(questions()[0], "line")

    assert queries.get_memory(memory.id).status == "deprecated" and file.read_text() == TEXT


def test_a_line_that_was_changed_meanwhile_is_not_written(file, save):
    file.write_text(TEXT)
    save(RULE, project="blog")
    [question] = questions()
    file.write_text("Install with `bun install`.")

    with pytest.raises(MememError, match="has changed"):
        review.settle(question, "accept")

    assert file.read_text() == "Install with `bun install`." and not questions()


def test_the_question_goes_when_the_note_comes_to_agree(file, save):
    file.write_text(TEXT)
    memory = save(RULE, project="blog")
    assert questions()

    services.edit_memory(memory, title="Use npm.", content="Use npm.")

    assert not questions()


def test_a_note_changes_no_other_projects_file(file, save):
    file.write_text(TEXT)
    save(RULE, project="shop"), save("Never use npm.", project="general")

    assert not questions()


def test_the_model_finds_a_clash_that_wording_does_not_show(home, model):
    file = home.project / "CLAUDE.md"
    file.write_text("- Indent with tabs.\n- Answer in British English.\n")
    model.extracts(lesson("Indent with two spaces.", kind="convention"))
    model.judges("add", overruled=["l1", "l9"])
    home.transcript("Indent with two spaces.", "Understood.")

    mine()

    [sent] = model.inputs("reconcile")
    assert sent["candidates"][0]["lines"] == {"l1": "- Indent with tabs."}
    [question] = questions()
    assert "+- Indent with two spaces." in question.diff and "tabs" in file.read_text()


def fail_in(home, sessions, *, cure):
    for _ in range(sessions):
        script = Script(home)
        script.exchange("Build the shop")
        script.bash("./build.sh --fast", ERROR, status=2)
        if cure:
            script.bash(cure, "built")
        script.add("assistant", "That is all.")
    worker.read_what_is_new()
    counting.of_project("shop")


@pytest.mark.parametrize(
    ("cure", "mended"),
    [
        ("SHOP_TARGET=web ./build.sh --fast", "Build with `SHOP_TARGET=web ./build.sh --fast`."),
        ("", f"Build with `./build.sh --fast`. (`./build.sh --fast` fails: {ERROR})"),
    ],
)
def test_a_line_whose_command_keeps_failing_is_named(home, cure, mended):
    file = home.project / "CLAUDE.md"
    others = "Never run `./build.sh --fast` on CI.\nRelease with `./build.sh --fast --sign`.\n"
    file.write_text(f"{others}Build with `./build.sh --fast`.\n")
    fail_in(home, 2, cure=cure)
    assert not questions()

    fail_in(home, 1, cure=cure)
    [question] = questions()
    assert "line 3" in question.reason and "3 sessions" in question.reason
    review.settle(question, "accept")

    assert file.read_text() == f"{others}{mended}\n" and not questions()


def test_a_failing_command_is_found_in_a_longer_line(home):
    line = "make clean && ./build.sh --fast"
    (home.project / "CLAUDE.md").write_text(f"Build with `{line}`.\n")
    for _ in range(3):
        Script(home).bash(line, ERROR, status=2)
    worker.read_what_is_new()
    counting.of_project("shop")

    [question] = questions()
    assert f"`{line}` has failed in 3 sessions" in question.reason
