import socket

import pytest

from memories.models import Memory
from mining import control
from mining.lessons.enrichment import Cues, Overview
from mining.lessons.extraction import Lessons
from mining.lessons.reconcile import Verdicts
from mining.llm import gateway, ledger
from mining.llm.replies import strict_schema
from mining.models import ModelCall, Session
from tests.support.mining import DECISION, exchanges, mine, sessions
from tests.support.mock_api import MockAPI, Reply
from tests.support.model import HANG, lesson

KEY = "open-sesame"  # of no known shape, so that redaction cannot be what hides it


def test_a_session_is_mined_with_no_claude_and_past_any_proxy(home, model):
    home.add_program("claude", 'touch "$HOME/claude ran"')
    model.extracts(lesson(DECISION))
    with MockAPI() as proxy:
        home.configure(MEMEM_MODEL_KEY=f"{KEY}\n", http_proxy=proxy.url, ALL_PROXY=proxy.url)

        assert mine(home.transcript(DECISION, "Yes."))["created"] == 1
        assert home.json("doctor")["verdict"] == "HEALTHY"

    request = model.messages[0]
    assert (request.key, request.body["model"]) == (KEY, "small")
    assert request.body["response_format"]["json_schema"]["strict"]
    assert ModelCall.objects.first().input_tokens and not proxy.requests and not (home.path / "claude ran").exists()


@pytest.mark.parametrize("reply", [Lessons, Verdicts, Cues, Overview])
def test_our_schemas_are_strict_and_fit_a_grammar(reply):
    def check(part):
        assert part.keys() <= {"type", "description", "enum", "minimum", "maximum", "anyOf", "items"} | OBJECT
        assert "type" in part or "anyOf" in part
        if part.get("type") == "object":
            assert part["required"] == list(part["properties"]) and part["additionalProperties"] is False
        for inner in [*part.get("properties", {}).values(), *part.get("anyOf", []), *filter(None, [part.get("items")])]:
            check(inner)

    OBJECT = {"properties", "required", "additionalProperties"}
    check(strict_schema(reply.model_json_schema()))


@pytest.mark.parametrize(
    ("reply", "state"),
    [
        (Reply(f"Incorrect API key provided: {KEY}", status=401), "logged out"),
        (Reply("Slow down", status=429), "paused (usage limit)"),
        (Reply("model 'small' not found", status=404), "paused (model refused)"),
        (Reply("Invalid model name passed in", status=400), "paused (model refused)"),
        (Reply("Moved", status=307, headers={"location": "/elsewhere"}), "paused (model refused)"),
        (Reply("Loading model", status=503), "paused (model unreachable)"),
    ],
)
def test_a_refusal_is_one_outage_that_names_its_cause_and_not_the_key(home, model, reply, state):
    home.configure(MEMEM_MODEL_KEY=KEY)
    sessions(home, 3)
    model.replies["extract"] = reply

    report = mine()

    assert (len(model.requests), report["waiting"], report["miner"]["state"]) == (1, 3, state)
    assert reply.content[:15] in report["miner"]["detail"]
    assert not ledger.today() and not home.files_holding(KEY)
    model.extracts()
    assert mine()["sessions"] == 3


def test_a_429_is_waited_out_for_as_long_as_the_server_asks(home, model):
    model.replies["extract"] = Reply("Slow down", status=429, headers={"retry-after": "7"})

    mine(*sessions(home, 1))

    assert control.wait(gateway.backend_of().outage).seconds == 7


def test_a_server_that_is_down_is_named_without_the_secrets_in_its_address(home):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}/v1"
        home.configure(MEMEM_MODEL_URL=f"http://me:{KEY}@{address}?code={KEY}")

        report = mine(*sessions(home, 2))
        [finding] = gateway.examine()

    assert (report["waiting"], report["miner"]["state"]) == (2, "paused (model unreachable)")
    assert not finding.ok and f"http://{address} cannot be reached" in finding.detail
    assert not home.files_holding(KEY)


def test_a_server_that_hangs_meets_the_deadline(home, model):
    home.configure(MEMEM_MODEL_TIMEOUT_SECONDS=0.3)
    model.replies["extract"] = HANG

    assert mine(*sessions(home, 1))["failed"] == 1 and ModelCall.objects.get().outcome == "timeout"


@pytest.mark.parametrize("symptom", ["refused", "cut off", "silently truncated"])
def test_pieces_shrink_to_fit_a_small_context(home, model, symptom):
    context = 20_000
    turns = exchanges(0, 25)
    understood = []

    def extract(data):
        if len(model.messages[-1].text) > context:
            return (
                Reply('{"memories": [{"title": "Ord', stop_reason="length")
                if symptom == "cut off"
                else {"memories": []}
            )
        if model.messages[-1].size // 4 <= model.tokens_read and "max_tokens" not in model.messages[-1].body:
            understood.extend(each["text"] for each in data["dialogue"])
        return {"memories": []}

    model.replies["extract"] = extract
    if symptom == "refused":
        model.context = context
    if symptom == "silently truncated":
        model.tokens_read = 4096

    report = mine(home.transcript(*turns))

    assert (report["sessions"], report["failed"], understood) == (1, 0, turns)
    assert gateway.room() < context


def test_a_context_that_no_piece_fits_fails_with_that_cause(home, model):
    model.context = 100

    assert mine(home.transcript(*exchanges(0, 5)))["failed"] == 1
    assert "does not fit the model's context" in Session.objects.get().error and not Memory.objects.exists()


def test_a_server_that_enforces_no_schema_is_shown_it(home, model):
    def extract(data):
        if "response_format" in model.messages[-1].body:
            return Reply("'response_format' of type 'json_schema' is not supported", status=400)
        return {"memories": [lesson(DECISION)]}

    model.replies["extract"] = extract

    assert mine(home.transcript(DECISION, "Yes."))["created"] == 1
    assert '"evidence"' in model.messages[1].text.partition("of this schema")[2]
