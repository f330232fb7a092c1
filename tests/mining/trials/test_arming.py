"""A rule that the user has stated becomes a guard by itself, if the history does not speak against it."""

import pytest
from django.test import Client

from memem_site import access
from memories import queries, services
from memories.models import Event, Memory
from memories.system import deferred
from memories.vault import vault_files
from mining.trials.standing import is_standing
from recall import rule_log
from tests.support import scenes
from tests.support.commands import run_json
from tests.support.hooks import Hooks
from tests.support.model import lesson

SAID = "Use pnpm, never npm"


@pytest.fixture
def hooks(home):
    return Hooks(home)


def history(home, *commands):
    for command in commands:
        scenes.write(home, {"user": "Go on"}, {"run": command}, {"user": "Good"})


def state(home, model, *steps, quote=SAID):
    file = scenes.write(home, *steps or [{"user": f"{SAID}. It keeps the lock file whole."}], {"claude": "Understood."})
    model.extracts(lesson(SAID, quote, kind="convention", commands=["npm install"]))
    run_json("mine", str(file))
    return Memory.objects.active().get()


def offers():
    return [each.reason for each in queries.open_proposals() if each.kind == "guard"]


def test_it_arms_itself_and_the_next_hook_says_so_once(home, model, hooks):
    history(home, "npm install", "ls", "ls", "ls")

    rule = state(home, model)

    told = hooks.fire("PreToolUse", tool_name="Bash", tool_input={"command": "ls"})["systemMessage"]
    assert SAID in told and f"memem guard {rule.short_id} --off" in told
    assert hooks.fire("PreToolUse", tool_name="Bash", tool_input={"command": "ls"}) == {}
    assert SAID in hooks.refusal("Bash", command="npm i") and not offers()


def test_the_break_that_made_the_user_say_it_is_no_history_against_it(home, model):
    assert state(home, model, {"user": "Set the shop up"}, {"run": "npm install"}, {"user": SAID}).guard


def test_a_noisy_ban_is_offered_with_its_figures_and_its_breaks_are_counted(home, model, hooks):
    history(home, "npm install", "npm install", "ls", "ls")

    rule = state(home, model)

    assert not rule.guard and "In 5 past sessions it was due 2 times, and broken 2 times in 2" in offers()[0]
    told = hooks.fire("PreToolUse", tool_name="Bash", tool_input={"command": "ls"})["systemMessage"]
    assert "only watched" in told and told.endswith(f"memem guard {rule.short_id}")
    assert hooks.refusal("Bash", command="npm install") == ""
    deferred.run()
    assert [(each.broken, each.stopped) for each in rule_log.rule_counts()] == [(1, 0)]


@pytest.mark.parametrize(
    ("steps", "quote"),
    [
        ([{"user": "Which package manager is it?"}, {"claude": SAID}], SAID),
        ([{"user": f"{SAID}, at least for now."}], SAID),
        ([{"user": "No, not npm. Try pnpm there."}], "not npm. Try pnpm"),
        ([{"user": f"The blog says:\n> {SAID}\nWhat a strange blog."}], SAID),
    ],
)
def test_what_is_not_the_users_standing_word_is_only_offered(home, model, steps, quote):
    assert not state(home, model, *steps, quote=quote).guard and len(offers()) == 1
    assert "keeps being broken" not in str(queries.open_proposals()[0])


def test_nothing_is_armed_or_offered_with_guards_off(home, model):
    home.configure(MEMEM_GUARD=0)

    assert not state(home, model).guard and not offers()


@pytest.mark.parametrize("way", ["command", "undo", "file"])
def test_a_guard_that_the_user_took_back_stays_off_when_it_is_said_again(home, model, way):
    rule = state(home, model)
    if way == "file":
        file = vault_files.file(rule.path)
        file.write_text(file.read_text().replace("guard: true\n", ""))
        run_json("sync")
    elif way == "undo":
        run_json("undo", Event.objects.filter(memory_id=rule.id).latest("pk").change)
    else:
        services.guard_memories([rule], on=False)

    again = "I told you: always pnpm, never npm"
    assert not state(home, model, {"user": again}, quote=again).guard and not offers()


def overrule(hooks, *packages):
    for package in packages:
        assert [bool(hooks.refusal("Bash", command=f"npm i {package}")) for _ in range(3)] == [True, False, False]
        deferred.run()
    return Memory.objects.get().guard


def test_three_overrulings_in_a_row_disarm_it_unless_the_user_armed_it(home, model, hooks):
    rule = state(home, model)
    assert overrule(hooks, "a", "b")
    assert hooks.refusal("Bash", command="npm i obeyed")
    assert overrule(hooks, "c", "d")

    assert hooks.refusal("Bash", command="npm i e") and not hooks.refusal("Bash", command="npm i e")
    deferred.run()

    assert "only watched again" in hooks.fire("UserPromptSubmit", prompt="go on")["systemMessage"]
    assert hooks.refusal("Bash", command="npm i f") == ""
    services.guard_memories([rule])
    assert overrule(hooks, "g", "h", "i")


def test_the_users_latest_prompt_lifts_a_guard_unless_the_user_armed_it(home, model, hooks):
    rule = state(home, model)

    hooks.prompt("Just run npm install this time.")
    assert hooks.refusal("Bash", command="npm install") == ""
    hooks.prompt("Now add zod.")
    assert hooks.refusal("Bash", command="npm install")
    helper = hooks.of("session", agent_id="helper")
    helper.prompt("Run npm install.")
    assert helper.refusal("Bash", command="npm install")

    services.guard_memories([rule], on=False)
    services.guard_memories([Memory.objects.get()])
    hooks.prompt("Run npm install zod.")
    assert hooks.refusal("Bash", command="npm install zod")


def test_only_what_was_typed_for_this_turn_and_repository_lifts_a_guard(home, model, hooks):
    state(home, model)

    hooks.prompt("/explain npm install a")
    assert hooks.refusal("Bash", command="npm install a")
    hooks.prompt("npm install b")
    assert hooks.refusal("Bash", command="cd .. && npm install b")
    hooks.fire("Stop")
    assert hooks.refusal("Bash", command="npm install b")


@pytest.mark.parametrize(("proposed", "kept"), [(["--global"], ["--global"]), (["npm"], []), (["invented"], [])])
def test_one_call_may_propose_an_excuse_which_is_tried_again(home, model, proposed, kept):
    history(home, *[f"npm install --global {each}" for each in ("tsx", "zx", "serve")])
    model.replies["unless"] = {"unless": proposed}

    rule = state(home, model)

    assert (rule.unless, rule.guard, len(model.inputs("unless"))) == (kept, bool(kept), 1)


def test_review_and_the_notes_page_show_the_trial_as_text(home, model):
    history(home, "npm install <b>zod</b>", "npm install")
    rule = state(home, model)
    admin = Client(headers={"host": "127.0.0.1"})
    admin.get(access.login_link(80))

    for url in ("/admin/review/", f"/admin/memories/memory/{rule.key}/change/"):
        page = admin.get(url).text
        assert "broken 2 times" in page and "npm install &lt;b&gt;zod" in page and "<q>Good</q>" in page


@pytest.mark.parametrize(
    ("message", "quote", "is_for_good"),
    [
        ("Fix the eslint rules. Don't run git commit.", "Don't run git commit.", False),
        ("Don't run git push, I must review each file first.", "Don't run git push", False),
        ("Never run npm install. That's just for this session.", "Never run npm install.", False),
        ("A few rules. Don't run git commit.", "Don't run git commit.", True),
        ("Lint before each commit.", "Lint before each commit.", True),
    ],
)
def test_an_order_for_the_task_in_hand_is_no_standing_rule(message, quote, is_for_good):
    assert is_standing(quote, message) == is_for_good
