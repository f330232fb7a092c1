"""No word of one project reaches another."""

import json
import random

import pytest

from memories import projects
from memories.curation import review, tidying
from memories.models import Memory
from recall import services
from recall.transcripts import search_transcripts
from tests.support.hooks import Hooks
from tests.support.mining import work_unasked
from tests.support.model import lesson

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
