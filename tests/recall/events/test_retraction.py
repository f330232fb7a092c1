"""A context hears once when a note that it was given stops holding."""

import pytest

from memories import services
from tests.support.home import context_of

OLD, NEW = "Order emails are retried 5 times.", "Order emails are retried 8 times."
PROMPT = "how many times are order emails retried?"


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("how", ["replaced", "corrected"])
def test_the_next_prompt_has_the_new_text_whatever_it_says(hooks, save, how, restart):
    old = save(OLD)
    assert OLD in hooks.prompt(PROMPT) and hooks.prompt("ok") == ""
    if how == "replaced":
        save(NEW, replaces=[old.id])
    else:
        services.edit_memory(old, content=NEW)
    if restart:
        hooks.restart()

    output = hooks.fire("UserPromptSubmit", prompt="ok")
    notice = context_of(output)

    assert "retried 8 times" in output["systemMessage"]
    assert old.short_id in notice and how in notice and NEW in notice
    hooks.restart()
    assert hooks.prompt(PROMPT) == hooks.of("never told").prompt("ok") == ""


def test_a_rule_that_was_only_listed_is_withdrawn_too(hooks, save):
    rule = save("Answer briefly.", kind="preference")
    hooks.start()
    services.deprecate_memory(rule)

    assert f'{rule.short_id} that you were given, "Answer briefly", is withdrawn' in hooks.prompt("/review")
    assert hooks.prompt("ok") == ""


def test_each_later_correction_is_told_and_a_change_that_leaves_the_text_is_not(hooks, save):
    memory = save(OLD)
    hooks.prompt(PROMPT)
    services.edit_memory(memory, importance=5)
    assert hooks.prompt("ok") == ""

    for times in (6, 7):
        memory = save(f"Order emails are retried {times} times.", replaces=[memory.id])
        assert hooks.prompt(PROMPT).count(f"retried {times} times") == 1


def test_a_note_that_the_agent_looked_up_is_corrected_too(hooks, save):
    old = save(OLD)
    answer = [{"type": "text", "text": f"Notes:\n\n[{old.short_id}] {old.title}\n{OLD}"}]
    assert hooks.fire("PostToolUse", tool_name="mcp__plugin_memem_memem__memory_get", tool_response=answer) == {}

    save(NEW, replaces=[old.id])

    assert NEW in hooks.prompt("ok")
