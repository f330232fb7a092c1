"""From transcripts to stored dialogue and each session's state."""

import json
import os
import shutil

import pytest

from memem_site.operations.erasing import forget_project, forget_sessions
from memories import queries
from memories.projects import scope
from mining import worker
from mining.models import Message, Session
from mining.sessions import discovery, lifecycle, origins
from recall.transcripts import search_transcripts
from tests.support.transcripts import DIALOGS, FORK, PARENT, Script, copy_into

LAST_YEAR = "2025-01-05T12:00:00Z"


def read(script=None):
    worker.read_what_is_new()
    return script and Session.objects.get(id=script.id)


def mined(script):
    """As if the model had found nothing in it."""
    session = read(script)
    lifecycle.advance(session, list(session.messages.order_by("pk")))
    return session


def texts(session):
    return [message.text for message in session.dialogue()]


def test_what_was_said_in_a_dialog_is_found_with_what_it_was_about(home):
    copy_into(home, DIALOGS)
    read()

    assert "User: (refusing Bash: npm install) We use pnpm here" in search_transcripts("npm install")[0].text
    assert "rule server is unreachable" in search_transcripts("unreachable")[0].text
    assert search_transcripts("tabs") == search_transcripts("compiling modules") == []


def test_history_is_judged_by_the_dates_inside_until_the_user_goes_on_with_it(home):
    script = Script(home)
    script.exchange("An old question", timestamp=LAST_YEAR)
    discovery.look_now(str(script.file))  # opened and closed again
    assert read(script).state == "history"

    script.exchange("The rest of a slow copy", timestamp=LAST_YEAR)
    assert read(script).state == "history"

    script.exchange("A new question")
    assert read(script).state == "waiting"


def test_a_hook_tells_of_a_second_profile(home):
    script = Script(home)
    script.exchange("At work")
    work = (home.path / ".claude").rename(home.path / "work")
    (work / "settings.json").write_text("{}")
    read()
    assert not Session.objects.exists()

    discovery.look_now(str(work / "projects" / "-shop" / "not-written-yet.jsonl"))

    assert (read(script).profile, read(script).state) == (str(work), "waiting")


def test_a_rewritten_transcript_that_has_outgrown_its_old_size_loses_nothing(home):
    script = Script(home)
    script.exchange("Kept")
    first_lines = script.file.read_bytes()
    script.exchange("Cut out " * 20)
    mined(script)
    script.file.write_bytes(first_lines)
    script.last = None
    for number in range(3):
        script.exchange(f"New {number}")

    session = read(script)

    unmined = session.messages.filter(mined=False, role="user")
    assert [each.text for each in unmined] == ["New 0", "New 1", "New 2"]
    assert (session.state, session.problem, texts(session).count("Kept")) == ("waiting", "", 1)


def test_a_note_from_a_turn_that_is_rewound_goes_to_review(home, save, monkeypatch):
    monkeypatch.setattr("mining.sources.reader.LOOK_BACK_BYTES", 400)
    script = Script(home)
    before = script.exchange("Deploy on Tuesdays")
    script.exchange("Indent with tabs")
    script.exchange("And more")
    mined(script)
    save("Deploys are on Tuesdays.", evidence="Deploy on Tuesdays", source_session=script.id[:8])
    tabs = save("Code is indented with tabs.", evidence="indent with tabs.", source_session=script.id[:8])

    script.last = before
    script.exchange("Indent with spaces")

    assert texts(read(script))[::2] == ["Deploy on Tuesdays", "Indent with spaces"]
    assert [(each.kind, each.memory_ids) for each in queries.open_proposals()] == [("rewound", [tabs.id])]


def test_a_cure_finds_the_failure_of_an_earlier_read(home):
    script = Script(home)
    script.bash("make", "error: no compiler", status=2)
    read()
    script.bash("make CC=clang")

    assert [each.kind for each in read(script).dialogue()] == ["failure", "cure"]


def test_a_paste_is_cut_only_after_its_private_passages_are_gone(home):
    script = Script(home)
    script.add("user", "Look: " + "line\n" * 9000 + "<private>" + "error: the zeppelin\n" * 9000 + "</private> Why?")

    (text,) = texts(read(script))

    assert len(text) < 13_000 and text.endswith("Why?") and "zeppelin" not in text


def test_a_session_that_the_release_mined_gains_text_for_search_and_is_mined_only_on_request(home):
    script = Script(home)
    script.exchange("Build it")
    script.bash("make", "error: the zeppelin is missing", status=2)
    mined(script)
    Message.objects.filter(kind="failure").delete()
    Session.objects.update(reader_version=0, read_mark="", unread=True)

    session = read(script)
    assert search_transcripts("zeppelin") and session.state == "history"
    script.exchange("Go on")
    assert [each.text for each in read(script).messages.filter(mined=False)] == ["Go on", "Understood."]
    assert mined(script).messages.filter(on_request=True)

    lifecycle.request([read(script)])
    assert [each.kind for each in session.messages.filter(mined=False)] == ["failure"]


def test_a_session_is_a_programs_until_a_person_types_in_it(home):
    script = Script(home)
    script.exchange("Summarise the diff", entrypoint="sdk-cli")
    assert read(script).automated

    script.exchange("And why?")
    assert not read(script).automated


@pytest.mark.parametrize(
    ("prompt", "folder"),
    [("Observe", ".claude-mem/observer-sessions"), ("<observed_from_primary_session>ls", "shop")],
)
def test_another_memory_tools_observer_is_never_read(home, prompt, folder):
    script = Script(home, entrypoint="sdk-ts", cwd=str(home.path / folder))
    script.exchange(prompt)

    assert home.json("mine", script.file)["sessions"] == 0
    assert read(script).state == "excluded" and not Message.objects.exists()


def test_a_session_with_memem_off_is_never_read_though_no_server_ran(home):
    script = Script(home)
    event = home.event("SessionStart", session_id=script.id, transcript_path=str(script.file))
    assert home.run_hook("SessionStart", json.dumps(event), MEMEM_OFF="1").stdout == ""
    script.exchange("Remember that we always fly the zeppelin", session_id=script.id)
    shutil.copy(script.file, script.file.with_stem("its-fork"))

    home.json("mine", script.file)
    home.json("mine", "--history", "--yes")

    assert set(Session.objects.values_list("state", flat=True)) == {"excluded"}
    assert home.files_holding("zeppelin") == []


@pytest.mark.parametrize("first", [PARENT, FORK])
@pytest.mark.parametrize(("forgotten", "left"), [(FORK, "The parent says hello."), (PARENT, "The fork goes on.")])
def test_forgetting_a_fork_or_its_parent_erases_what_was_said_there(home, first, forgotten, left):
    for file in (PARENT, FORK):
        copy = copy_into(home, file)
        if file == first:
            os.utime(copy, (1e9, 1e9))
    read()

    forget_sessions([Session.objects.get(id=forgotten.stem)])

    assert [each.text for each in Message.objects.filter(role="user").exclude(text="")] == [left]
    forget_sessions(Session.objects.all())
    assert not Message.objects.exclude(text="")


def test_notes_of_sessions_that_share_eight_characters_are_told_apart(home, save):
    one, two = Script(home, "abcd1234-one"), Script(home, "abcd1234-two")
    one.exchange("Deploy on Tuesdays")
    two.exchange("Indent with tabs")
    note = save("Code is indented with tabs.", evidence="Indent with tabs", source_session="abcd1234")

    assert (origins.notes_from(read(one)), origins.notes_from(read(two))) == ([], [note])
    assert "More than one session" in home.memem("forget", "abcd1234").stderr


def test_a_session_is_filed_under_the_repositories_that_it_worked_in(home):
    shop, blog = home.repository("code/store"), home.repository("code/blog")
    script = Script(home, cwd=str(home.path / "code"))
    script.exchange("Hello")
    assert read(script).project_id == "code"
    for prompt, folder in (("Fix the cart", shop), ("And the tax", shop), ("Now the post", blog)):
        script.add("user", prompt)
        script.call("Edit", file_path=str(folder / "src" / "a.py"))
        script.add("assistant", "Done.")
    script.exchange("Posts are always in English")

    session = read(script)

    assert (session.project_id, session.cwd, session.edited) == ("store", str(shop), ["src/a.py"])
    assert [each.project_id for each in session.dialogue().filter(role="user")] == ["", "", "", "blog", "blog"]
    assert search_transcripts("English", "blog") and forget_project("blog") == 1
    assert [each.text for each in session.dialogue().filter(role="user")] == ["Hello", "Fix the cart", "And the tax"]


def test_what_the_agent_finds_in_an_excluded_folder_is_not_stored(home):
    home.configure(MEMEM_EXCLUDE=home.path / "acme")
    script = Script(home)
    script.add("user", "Compare with the other shop")
    script.call("Read", file_path=str(home.path / "acme" / "zeppelin.py"))
    script.add("assistant", "It bills by zeppelin.")
    for folder in ("~/acme", "../acme/src", home.path / "acme"):
        script.bash(f"cd {folder} && make", "error: no zeppelin", status=2)
    script.bash("cd ../shop && ./run", "error: no cart", status=2)

    assert texts(read(script)) == ["Compare with the other shop", "error: no cart"]
    assert home.files_holding("zeppelin") == []


def test_a_sessions_project_is_as_it_was_when_it_ran(home):
    folder = home.repository("workspace", "git@example.com:team/first.git")
    script = Script(home, cwd=str(folder))
    first = scope.enter(script.id, str(folder)).project
    script.exchange("Deploy on Tuesdays")
    shutil.rmtree(folder)
    home.repository("workspace", "git@example.com:team/second.git")

    assert read(script).project_id == first != scope.scope_of(str(folder)).project
