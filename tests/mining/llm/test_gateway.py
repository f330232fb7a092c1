import json

import pytest
from pydantic import BaseModel

from memories import projects
from mining.lessons.extraction import Lessons
from mining.llm import gateway
from mining.llm.backend import ModelError
from mining.llm.gateway import CallOrigin
from mining.llm.replies import read_reply
from mining.models import ModelCall, Purpose
from tests.support.mining import DECISION, mine
from tests.support.model import lesson


class Numbers(BaseModel):
    numbers: list[int]


def test_the_gateway_refuses_a_call_that_holds_any_excluded_projects_text(home, model):
    projects.set_excluded("client", True)

    with pytest.raises(ModelError, match="client is excluded"):
        gateway.ask(Purpose.EXTRACT, {}, Lessons, origin=CallOrigin(["shop", "client"], None))

    assert not model.requests and not ModelCall.objects.exists()


@pytest.mark.parametrize("how", ["switch", "MEMEM_EXCLUDE"])
def test_no_caller_sends_an_excluded_projects_text_or_stalls_on_it(home, model, save, how):
    for number in range(9):  # enough for a playbook
        save(f"Zanzibar rule n{number}x: order emails are queued in Postgres by job j{number}x", project="client")
    save("Invoices have no gaps, and order emails name them.")
    if how == "switch":
        projects.set_excluded("client", True)
    else:
        (home.path / "client").mkdir()
        home.configure(MEMEM_EXCLUDE=home.path / "client")
    home.configure(MEMEM_ASSEMBLY="model")
    home.transcript("Zanzibar queues order emails in Postgres", "Yes.", cwd=home.path / "client")
    home.transcript(DECISION, "Yes.")
    model.extracts(lesson(DECISION, scope="general"))

    report = mine()
    own = home.json("brief", "Are Zanzibar's order emails queued in Postgres?", "--project", "client")
    home.json("brief", "Are order emails queued in Postgres?")

    assert (report["created"], report["miner"]["state"], own["assembly"]) == (1, "OK", "local")
    assert "Invoices" in json.dumps(model.inputs("cues"))
    assert not [each for each in model.messages if "Zanzibar" in each.text]


@pytest.mark.parametrize(
    "text",
    [
        'Here they are:\n```json\n{"numbers": [1, 2]}\n```\nUse {braces} with care.',
        'A draft: {"numbers": [9]}. Better: {"numbers": [1, 2]}',
        '{"note": "from a wrapper"} {"numbers": [1, "one and a half", 2, null]}',
    ],
)
def test_what_is_usable_in_a_reply_is_kept(text):
    assert read_reply(text, Numbers).numbers == [1, 2]


@pytest.mark.parametrize(
    "text", ["", "No.", '{"numbers": [1, 2', '{"numbers": 1}', '{"numbers": ["one"]}', '{"a":' * 9999]
)
def test_a_reply_with_nothing_usable_is_an_error(text):
    with pytest.raises(ModelError, match="off the schema"):
        read_reply(text, Numbers)
