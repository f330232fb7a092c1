"""A rule is mined when its turn ends, and reaches the contexts that are live."""

import re
import shutil

import pytest
from django.utils import timezone

from hooks import answers
from hooks.agents import connecting
from memories.system import deferred
from mining.lessons import urgency
from mining.models import Message, Session
from tests.support.home import context_of
from tests.support.mining import is_work_due, work_unasked
from tests.support.model import lesson
from tests.support.tools import FIXTURES
from tests.support.transcripts import Script

SAID = "From now on, always open pull requests as drafts."
RULE = "Pull requests are opened as drafts, so that reviewers are not paged early."

URGENT = """\
Always run the linter before you commit
never push to main
Please don't ever edit generated files.
ok, and going forward put tests beside the code
No, use pnpm, not npm.
I told you to keep the changelog short
How many times do I have to say it?
oh, please don't amend commits
Stop adding comments everywhere
We use uv here.
Next time, ask before deleting a branch
Don't commit without asking
以后提交信息都用中文写
记住：测试要用真实的数据库
不对，应该用 pnpm
我说过不要改迁移文件
每次改完接口都要更新文档
别再加多余的注释了
""".splitlines()
ORDINARY = """\
Fix the login bug
The build always fails on Mondays
it never returns, and never logged anything
never mind, go on
Should we always retry?
Don't use the cache for now
no, the other file
Don't worry about it
Do you remember this bug?
> Always run the linter before you commit
帮我修一下登录的问题
这次先不要跑测试
以后都要重试吗？
""".splitlines()


@pytest.mark.parametrize("text", URGENT + ORDINARY)
def test_a_rule_or_a_correction_is_urgent_and_a_task_is_not(text):
    assert urgency.is_urgent(Message(role="user", text=text)) == (text in URGENT)


@pytest.fixture
def script(home, model):
    home.configure(MEMEM_MINER_SETTLE_SECONDS=300)
    return Script(home)


@pytest.fixture
def live(hooks, script):
    live = hooks.of(script.id, transcript_path=str(script.file))
    live.start()
    return live


def take_turn(script, live, prompt):
    script.exchange(prompt, "I have opened the pull request for the invoice job.")
    live.fire("Stop")
    deferred.run()


def test_only_the_turn_with_the_rule_costs_a_call(model, script, live):
    take_turn(script, live, "Make the invoice job retry failed orders")
    assert not is_work_due()

    take_turn(script, live, SAID)
    work_unasked()
    take_turn(script, live, "Now rename the invoice job to billing")

    assert not is_work_due()
    assert len(model.inputs("extract")) == 1


def test_a_turn_that_ends_while_the_rule_is_being_mined_waits(model, script, live):
    take_turn(script, live, SAID)

    def reply(data):
        take_turn(script, live, "Now rename the invoice job to billing")
        return {"memories": []}

    model.replies["extract"] = reply
    work_unasked()

    assert not is_work_due()
    assert len(model.inputs("extract")) == 1


def test_the_reason_for_a_refusal_counts_too(script, live):
    script.exchange("Install the dependencies")
    refusal = (
        "The user doesn't want to proceed with this tool use. The tool use was rejected (eg. if it was a file edit, "
        "the new_string was NOT written to the file). To tell you how to proceed, the user said:\nnever use npm here"
    )
    script.call("Bash", refusal, is_error=True, command="npm install")
    live.fire("Stop")
    deferred.run()

    assert is_work_due()


@pytest.mark.parametrize(
    ("agent", "event", "sample"),
    [("codex", "Stop", "sessions/**/*T11-19-33*"), ("gemini", "AfterAgent", "tmp/*/chats/*9575ce51*")],
)
def test_the_other_agents_turns_are_hurried_too(home, agent, event, sample):
    """Each sample has the prompt "Fix it, and never use port 8000 here"."""
    shutil.copytree(FIXTURES / agent, home.path / f".{agent}")
    connecting.connect(agent)
    [file] = (home.path / f".{agent}").glob(sample)
    file.write_text(re.sub(r"\d{4}-\d\d-\d\dT[\d:]{8}", f"{timezone.now():%Y-%m-%dT%H:%M:%S}", file.read_text()))

    answers.respond(answers.HOSTS[agent], home.event(event, transcript_path=str(file)))
    deferred.run()

    assert Session.objects.get().urgent_to > 0


def test_every_live_context_gets_the_rule_once(home, hooks, model, script, live):
    other, elsewhere = hooks.of("other"), hooks.of("blog", cwd=str(home.path / "blog"))
    working = hooks.of(script.id, agent_id="at-work")
    other.start(), elsewhere.start(), working.fire("SubagentStart")
    model.extracts(lesson(RULE, SAID, kind="convention"))
    take_turn(script, live, SAID)
    work_unasked()

    assert RULE in context_of(live.fire("SubagentStart", agent_id="next"))
    assert RULE in working.before("ls")
    assert RULE in other.prompt("ok") and other.prompt("ok") == other.before("ls") == ""
    assert RULE in live.prompt("ok")
    assert elsewhere.prompt("ok") == ""
    hooks.restart()
    assert RULE in live.start("compact")


def test_a_subagent_of_the_same_turn_is_told_the_rule_before_it_is_mined(live):
    live.prompt(f"{SAID} <private>Never tell Dana.</private> Have a subagent port the invoice job.")
    told = context_of(live.fire("SubagentStart", agent_id="first"))
    assert SAID in told and "Dana" not in told and "invoice" not in told

    live.prompt("Now rename the invoice job")
    assert "just said" not in context_of(live.fire("SubagentStart", agent_id="second"))


def test_a_corrected_fact_goes_only_to_the_sessions_contexts_that_did_not_hear_it(hooks, model, script, live):
    other = hooks.of("other")
    other.start()
    said, fact = "No, the cache is on port 6380, not 6379", "The cache listens on port 6380."
    model.extracts(lesson(fact, said, kind="fact"))
    take_turn(script, live, said)
    work_unasked()

    assert live.prompt("ok") == other.prompt("ok") == ""
    assert fact in context_of(live.fire("SubagentStart", agent_id="next"))
    assert fact in live.start("compact")


def test_rules_are_the_users_instructions_unless_only_the_agent_said_so(hooks, save):
    rule = save("Run the linter first.", kind="convention", commands=["make"])
    guess = save("Builds use Ninja.", kind="convention", commands=["make"], source_type="mined", said_by="assistant")

    given = hooks.before("make")

    assert "standing instructions" in given
    assert f"{rule.updated}] {rule.content}" in given and f"not from the user] {guess.content}" in given


def test_with_no_model_a_plain_statement_is_a_note_at_once(home, hooks):
    script = Script(home)
    live = hooks.of(script.id, transcript_path=str(script.file))
    live.start()
    take_turn(script, live, SAID)
    work_unasked()
    take_turn(script, live, "Now rename the invoice job to billing")

    assert "as drafts" in live.prompt("ok") and not is_work_due()
