"""Counting what recurs across a project's sessions, with no model."""

import pytest

from memem_site.operations import erasing
from memories import projects
from mining import worker
from mining.habits import counting
from mining.models import Message, Occurrence, Session
from mining.sessions import messages
from tests.support.commands import run_json
from tests.support.transcripts import Script

CHANGELOG = ["Please update the changelog too.", "yes, and update the changelog", "Looks good. Update the changelog!"]


def counted(project="shop"):
    worker.read_what_is_new()
    return counting.of_project(project)


def said_in_sessions(home, prompts, **options):
    return [home.transcript(prompt, "Done.", **options) for prompt in prompts]


@pytest.mark.parametrize(
    "prompts",
    [
        CHANGELOG,
        ["好的，记得更新接口文档", "把接口文档也更新一下。", "可以。更新接口文档"],
        [
            f"The {thing} is fine. Regenerate the API client, see #{n}1"
            for n, thing in enumerate(["cart", "tax", "VAT"])
        ],
    ],
)
def test_a_request_is_counted_once_in_each_session_of_its_project(home, prompts):
    files = said_in_sessions(home, prompts)
    home.transcript(prompts[0], "Done.", id=files[0].stem)
    said_in_sessions(home, prompts[:1], cwd=home.path / "blog")
    [group] = counted()
    assert set(group.sessions) == {file.stem for file in files} and not group.is_failure
    assert len(group.examples(5)) == 3 and any(group.text in prompt for prompt in prompts)


def test_other_words_for_a_request_join_it_once_there_are_embeddings(home, request):
    said_in_sessions(home, ["update the documentation", "the docs need updating", "rotate the signing key"])
    assert counted() == []
    request.getfixturevalue("embeddings")
    [group] = counted()
    assert {each.text for each in group.occurrences} == {"update the documentation", "the docs need updating"}


def test_assent_and_pasted_text_are_no_requests(home):
    prompts = [
        "yes",
        "Looks good, proceed",
        "ok, thanks!",
        "merged",
        "ugh.",
        "Argh!",
        "唉",
        "好的，继续",
        "```\nnpm warn deprecated glob\n```",
    ]
    for _ in range(3):
        home.transcript(*[turn for prompt in prompts for turn in (prompt, "Done.")])
    assert counted() == []


def test_the_projects_name_is_no_request_and_makes_none_alike(home):
    prompts = [
        "tide-tables",
        "Tide Tables?",
        "tide_tables crashes",
        "tide-tables flickers",
        "TideTables",
        "tide-tables",
    ]
    said_in_sessions(home, prompts, cwd=home.repository("tide-tables"))
    assert counted("tide-tables") == [] and Occurrence.objects.filter(end__gt=0).count() == 2


def test_a_request_for_what_the_project_is_named_after_still_counts(home):
    said_in_sessions(home, CHANGELOG, cwd=home.repository("changelog"))
    assert len(counted("changelog")[0].sessions) == 3


def test_failures_are_grouped_by_cause_and_ordinary_work_is_left_out(home):
    for number, name in enumerate(["cart", "tax", "mail"]):
        script = Script(home)
        script.bash(f"./deploy.sh {name}", f"error: port {8000 + number} is taken by /srv/{name}/run", status=1)
        script.bash("npx tsc", f"src/{name}.ts(3,1): error TS2304: Cannot find name 'x'.", status=2)
        script.bash("pytest", "E   AssertionError: assert 1 == 2\n1 failed", status=1)
        script.call("Edit", "String to replace not found in file.", is_error=True, file_path=f"{name}.ts")
    [group] = counted()
    assert group.is_failure and len(group.sessions) == 3 and "is taken by" in group.text


def test_history_counts_and_only_new_turns_are_looked_at(home):
    said_in_sessions(home, CHANGELOG[:2])
    counted()
    Session.objects.update(state="history")
    earlier = list(Occurrence.objects.values())
    said_in_sessions(home, CHANGELOG[2:])
    assert len(counted()[0].sessions) == 3 and list(Occurrence.objects.values())[: len(earlier)] == earlier


def test_forgetting_the_first_session_leaves_the_others_grouped_and_nothing_of_it(home, embeddings):
    first, *others = said_in_sessions(home, CHANGELOG)
    counted()
    erasing.forget_sessions([Session.objects.get(id=first.stem)])
    assert not Occurrence.objects.filter(message__session=first.stem).exists()
    assert set(counted()[0].sessions) == {file.stem for file in others}


def test_expired_dialogue_takes_its_occurrences_and_commands_along(home):
    for _ in range(2):
        script = Script(home, timestamp="2020-01-01T12:00:00Z")
        script.bash("./regenerate --zanzibar")
        script.exchange(CHANGELOG[0])
    assert counted() and Message.objects.filter(ran=["./regenerate --zanzibar"]).count() == 2
    Message.objects.update(mined=True)
    messages.expire()
    assert not Occurrence.objects.exists() and not Message.objects.exclude(ran=[]).exists()


def test_an_erased_text_is_no_longer_counted(home, save):
    secret = "Send the payroll export to Zanzibar Holdings"
    said_in_sessions(home, [secret] * 3)
    assert counted()
    erasing.erase([save(secret).id])
    assert counted() == []


def test_an_excluded_project_has_no_groups(home):
    said_in_sessions(home, CHANGELOG)
    assert counted()
    run_json("exclude", "shop")
    assert projects.is_project_excluded("shop") and counted() == []


def test_commands_that_reached_into_an_excluded_folder_are_not_kept(home):
    secret = home.repository("payroll")
    run_json("exclude", "--folder", secret)
    script = Script(home)
    for lines in (["make build"], [f"cd {secret}", "./export --salaries", f"cd {home.project}"]):
        script.add("user", "Go on")
        for line in lines:
            script.bash(line)
        script.add("assistant", "Done.")
    counted()
    assert [line for each in Message.objects.all() for line in each.ran] == ["make build"]
