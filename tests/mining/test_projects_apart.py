"""No word of one project reaches another."""

import json
import random

import pytest
from django.db import connection

from memem_site import database
from memories import projects
from memories.curation import review, tidying
from memories.models import Memory
from mining.models import Session
from recall import services
from recall.transcripts import search_transcripts
from tests.support.commands import run_json
from tests.support.hooks import Hooks
from tests.support.mining import work_unasked
from tests.support.model import lesson
from tests.support.transcripts import Script

RULES = [
    "Always connect to db.{}.example before you deploy",
    "Always start commit messages with {}-12",
    "Always ask {} before you deploy",
    "部署之前一律先通知 {}",
]
SHARED = "Always keep commit messages short"


@pytest.mark.parametrize("seed", range(3))
def test_no_marked_word_reaches_another_project(home, model, save, seed):
    chance = random.Random(seed)
    folders = {"zorvex": home.repository("api"), "quilnar": home.path / "one/docs", "brathum": home.path / "two/docs"}

    def everything_is_general(data):
        said = [turn["text"] for turn in data["dialogue"] if turn["from"] == "user"]
        cues = [text for text in said if text != SHARED]
        return {"memories": [lesson(text, kind="preference", scope="general", cues=cues) for text in said]}

    model.replies["extract"] = everything_is_general
    for word in chance.sample(list(folders) * 2, 6):
        folders[word].mkdir(parents=True, exist_ok=True)
        home.transcript(chance.choice(RULES).format(word), "Noted.", SHARED, "Noted.", cwd=folders[word])
        save(f"The deploy queue is {word}", project=projects.scope_of(str(folders[word])).project)
        if chance.random() < 0.5:
            work_unasked()
    work_unasked()

    for word, folder in folders.items():
        hooks, project = Hooks(home, session_id=f"in {word}", cwd=str(folder)), projects.scope_of(str(folder)).project
        seen = [hooks.start()]
        for query in [*(rule.format("") for rule in RULES), "where were we?"]:
            seen += [hooks.prompt(query), services.search_memories(query, project), search_transcripts(query, project)]
        assert {each for each in folders if each in str(seen)} == {word}
    calls = [json.dumps(data) for purpose in model.replies for data in model.inputs(purpose)]
    assert calls and [call for call in calls if sum(word in call for word in folders) > 1] == []
    assert [memory.content for memory in Memory.objects.filter(project="general")] == [SHARED]


def test_review_offers_to_widen_what_two_projects_learned(save):
    first, _ = (save("Run the migrations before deploying.", project=name) for name in ("shop", "blog"))
    tidying.run()
    (question,) = review.open_questions()
    review.settle(question, "accept")

    assert list(Memory.objects.active().values_list("id", "project")) == [(first.id, "general")]


@pytest.mark.parametrize("text", ["Always connect to vpn.acme.example first", "提交前先问一下老王"])
def test_a_note_mined_into_general_that_names_something_waits_for_review(save, text):
    save(text, project="general", source_type="mined", kind="preference", said_by="user", evidence=text)
    (question,) = review.open_questions()
    assert not Memory.objects.active()

    review.settle(question, "new")
    assert Memory.objects.active().get().content == text


def test_settling_one_projects_timeout_leaves_the_others(save):
    for project, seconds in {"general": 30, "web": 60, "batch": 90}.items():
        last = save(f"The request timeout is {seconds} seconds.", project=project)
    review.settle(review.question_about_memory(last), "new")

    assert Memory.objects.active().count() == 3


def test_a_folder_keeps_its_project_through_git_init(home):
    before = projects.scope_of(str(home.project)).project
    assert projects.scope_of(str(home.repository("shop"))).project == before == "shop"


def upgrade():
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA user_version = 1")
    database.prepare()


def test_the_upgrade_holds_an_old_general_note_and_review_can_keep_it_in_its_project(home, model, save):
    session = home.transcript("Hello", "Hello.").stem
    work_unasked()
    mined = {"project": "general", "source_type": "mined", "kind": "preference", "said_by": "user"}
    for text in (RULES[0].format("acme"), SHARED):
        save(text, evidence=text, source_session=session[:8], **mined)
    Memory.objects.update(status="active", reason="", needs_review=False)  # as release 0.2 left its rows

    upgrade()

    assert [memory.content for memory in Memory.objects.active()] == [SHARED]
    (question,) = review.open_questions()
    assert question.answers[0].label == "Keep it in shop only"
    review.settle(question, question.answers[0].choice)
    assert dict(Memory.objects.active().values_list("project", "content")) == {
        "general": SHARED,
        "shop": RULES[0].format("acme"),
    }


@pytest.mark.parametrize("is_excluded", [False, True])
def test_the_upgrade_parts_namesake_folders_that_both_had_sessions(home, save, is_excluded):
    folders = {"quilnar": home.path / "one/docs", "brathum": home.path / "two/docs"}
    for word, folder in folders.items():  # they are read while only their name is known, as all once were
        session = home.transcript(f"The deploy queue is {word}", "Noted.", cwd=folder).stem
        run_json("transcripts", "read them")
        save(f"Deploys wait on {word}", project="docs", source_type="mined", source_session=session[:8])
    assert set(Session.objects.values_list("project", flat=True)) == {"docs"}
    projects.set_excluded("docs", is_excluded)
    for folder in folders.values():
        folder.mkdir(parents=True)

    upgrade()

    for word, folder in folders.items():
        scope = projects.scope_of(str(folder))
        assert scope.excluded == is_excluded
        assert Memory.objects.get(project=scope.project).content == f"Deploys wait on {word}"
        assert word in Session.objects.get(project=scope.project).title


def test_commands_default_to_the_project_of_their_folder(home, monkeypatch):
    for word in ("zorvex", "quilnar"):
        folder = home.repository(word)
        monkeypatch.chdir(folder)
        home.transcript(f"The deploy queue is {word}", "Noted.", cwd=folder)
        assert Memory.objects.get(id=run_json("save", f"The deploy queue is {word}")["id"]).project_id == word

    assert "zorvex" in str(run_json("transcripts", "deploy queue"))
    found = [str(run_json("brief", "which is the deploy queue"))]
    monkeypatch.setenv("CLAUDECODE", "1")
    found.append(str(run_json("transcripts", "which is the deploy queue")))
    assert all("quilnar" in each and "zorvex" not in each for each in found)


def test_a_lesson_said_of_this_app_gets_its_folder(home, model):
    (folder := home.repository("shop") / "apps" / "web").mkdir(parents=True)
    said = ["In this app, always test with vitest", "Always squash commits before merging"]
    script = Script(home, cwd=str(folder))
    for text in said:
        script.exchange(text)
    model.extracts(*map(lesson, said))

    work_unasked()

    assert [Memory.objects.get(content=text).paths for text in said] == [["apps/web"], []]
    assert model.inputs("extract")[0]["dialogue"][0]["folder"] == "apps/web"


@pytest.mark.parametrize("words", [("zorvex", "quilnar", "zorvex"), ("quilnar", "zorvex", "zorvex")])
def test_a_session_that_visits_another_repository_keeps_the_two_apart(home, model, words):
    def retells_all(data):
        said = [turn["text"] for turn in data["dialogue"] if turn["from"] == "user"]
        all_of_it = json.dumps(data)
        return {"memories": [lesson(f"{text}: {all_of_it}", text) for text in said], "handoff": {"goal": all_of_it}}

    model.replies["extract"] = retells_all
    script = Script(home)
    for number, word in enumerate(words):
        folder = str(home.repository(word))
        script.exchange(f"We deploy stage {number} through the {word} queue", cwd=folder, gitBranch=f"{word}-work")
    script.write(type="ai-title", aiTitle="Deploy zorvex and quilnar")

    work_unasked()

    calls = [json.dumps(data) for purpose in model.replies for data in model.inputs(purpose)]
    assert [call for call in calls if "zorvex" in call and "quilnar" in call] == []
    assert Memory.objects.count() == 3 and Session.objects.get().state == "complete"
    for word, other in (("zorvex", "quilnar"), ("quilnar", "zorvex")):
        assert other not in str(list(Memory.objects.filter(project=word).values()))
    (handoff,) = run_json("recent")["sessions"]
    assert "zorvex" in handoff["goal"] and "quilnar" not in str(handoff)
