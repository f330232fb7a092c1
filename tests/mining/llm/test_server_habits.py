"""Scripted servers with the habits of Ollama, LM Studio, Mistral, OpenAI and DashScope."""

import json

import pytest

from memem_site.config import load_config
from memories.errors import MememError
from mining.llm import gateway
from mining.models import Message, Session
from tests.support.mining import DECISION, exchanges, mine, sessions
from tests.support.model import lesson

REPLY = json.dumps({"memories": [lesson(DECISION)]})
CHINESE = "然后发票任务会重试失败的订单，并且把结果写进数据库。"


def alter(model, change):
    """Has `change(request, completion)` edit each completion before it is sent."""
    usual = model._answer

    def answer(request):
        status, headers, text = usual(request)
        body = json.loads(text)
        if "choices" in body:
            change(request, body)
        return status, headers, json.dumps(body)

    model._answer = answer


def refuse(model, status, error, *, unless=lambda request: False):
    usual = model._answer

    def answer(request):
        if request.path.endswith("/models") or unless(request):
            return usual(request)
        return status, {"content-type": "application/json"}, json.dumps({"error": error})

    model._answer = answer


def as_ollama(model, context, cut_to, *, named=True):
    """Returns the requests that were read whole and answered in full."""
    whole = []

    def count(request, completion):
        tokens = int(sum(0.27 if letter.isascii() else 0.7 for letter in request.text))
        completion["usage"]["prompt_tokens"] = tokens if tokens <= context else cut_to
        if named:
            completion["system_fingerprint"] = "fp_ollama"
        if tokens <= context and "max_tokens" not in request.body:
            whole.append(request.text)

    alter(model, count)
    return whole


def chinese(count):
    return [f"第 {number} 步：{CHINESE * 8}" for number in range(count)]


@pytest.mark.parametrize("turns", [exchanges(0, 8), chinese(24)], ids=["English", "Chinese"])
@pytest.mark.parametrize(("cut_to", "named"), [(2050, True), (2050, False), (3502, True), (4096, True), (4096, False)])
def test_no_turn_counts_as_mined_unless_ollama_read_it_with_the_instructions(home, model, turns, cut_to, named):
    whole = as_ollama(model, 4096, cut_to, named=named)

    report = mine(home.transcript(*turns))

    assert (report["sessions"], report["failed"]) == (1, 0)
    assert len(whole) < len(model.messages)
    for turn in turns[::2]:
        assert any(turn[:30] in text for text in whole)


def test_a_context_that_the_instructions_fill_mines_nothing_and_names_the_setting(home, model):
    as_ollama(model, 1024, 514)

    assert mine(home.transcript(*exchanges(0, 2)))["failed"] == 1
    assert "OLLAMA_CONTEXT_LENGTH" in Session.objects.get().error and not Message.objects.filter(mined=True).exists()


def test_a_thrifty_tokenizer_is_not_taken_for_a_cut(home, model):
    alter(model, lambda request, completion: completion["usage"].update(prompt_tokens=len(request.text) // 6))

    assert mine(home.transcript(*exchanges(0, 20)))["sessions"] == 1
    assert gateway.room() == gateway.FULL_ROOM and model.messages[1].body["max_tokens"] == 1


THINKING = {"type": "thinking", "thinking": [{"type": "text", "text": '{"memories": []}'}]}
PARTS = [THINKING, {"type": "text", "text": REPLY[:20]}, THINKING, {"type": "text", "text": REPLY[20:]}]


@pytest.mark.parametrize(
    ("message", "usage"),
    [
        ({"content": "", "reasoning_content": REPLY}, None),
        ({"content": None, "reasoning": REPLY}, None),
        ({"content": REPLY, "reasoning_content": '{"memories": []}'}, None),
        ({"content": PARTS}, None),
        ({"content": REPLY}, {"prompt_tokens": 900, "completion_tokens": None}),
        ({"content": REPLY}, {"prompt_tokens": None}),
    ],
)
def test_a_good_reply_is_read_in_any_servers_form(home, model, message, usage):
    alter(model, lambda request, completion: completion.update(choices=[{"message": message}], usage=usage))

    assert mine(home.transcript(DECISION, "Yes."))["created"] == 1


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (
            429,
            "Request too large for gpt-4o in organization org-x on tokens per min (TPM): Limit 30000, Requested 45000",
        ),
        (400, "<400> InternalError.Algo.InvalidParameter: Range of input length should be [1, 30720]"),
    ],
)
def test_a_request_that_can_never_fit_shrinks(home, model, status, message):
    refuse(model, status, {"message": message}, unless=lambda request: len(request.text) < 16_000)

    report = mine(home.transcript(*exchanges(0, 20)))

    assert (report["sessions"], report["failed"], report["waiting"]) == (1, 0, 0) and gateway.room() < 16_000


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (400, {"code": "Arrearage", "message": "Access denied, please make sure your account is in good standing."}),
        (429, {"message": "Too many tokens, please wait before trying again."}),
    ],
)
def test_an_unpaid_bill_or_a_rate_limit_blames_no_session(home, model, status, error):
    refuse(model, status, error)
    sessions(home, 2)

    report = mine()

    assert (report["waiting"], report["failed"], report["miner"]["state"]) == (2, 0, "paused (usage limit)")
    assert error["message"][:15] in report["miner"]["detail"] and gateway.room() == gateway.FULL_ROOM


@pytest.mark.parametrize(
    ("complaint", "is_taken"),
    [
        (
            "parameter.enable_thinking must be set to false for non-streaming calls",
            lambda request: request.body.get("enable_thinking") is False,
        ),
        (
            "Unsupported value: 'temperature' does not support 0.2 with this model.",
            lambda request: "temperature" not in request.body,
        ),
        ("model is required", lambda request: request.body.get("model") == "small"),
    ],
)
def test_a_field_that_the_server_asks_for_needs_no_setting(home, model, complaint, is_taken):
    home.configure(MEMEM_MODEL="")
    refuse(model, 400, {"message": complaint}, unless=is_taken)
    model.extracts(lesson(DECISION))

    assert mine(home.transcript(DECISION, "Yes."))["created"] == 1
    assert model.messages[0].body["temperature"] == 0.2


@pytest.mark.parametrize("names", [["qwen3:8b", "gemma3:4b"], ["gpt-oss:120b-cloud"]])
def test_ollamas_model_is_never_guessed(home, model, names):
    home.configure(MEMEM_MODEL="")
    listed = {"data": [{"id": name, "owned_by": "library"} for name in names]}
    model._answer = lambda request: (200, {}, json.dumps(listed))
    refuse(model, 400, {"message": "model is required"})

    report = mine(*sessions(home, 1))

    assert report["waiting"] == 1 and len(model.messages) == 1
    assert f"Set MEMEM_MODEL to one of its models: {', '.join(names)}" in report["miner"]["detail"]
    assert len(names) == 1 or not gateway.examine()[0].ok


def test_extra_fields_are_sent_and_a_null_takes_one_out(home, model):
    home.configure(MEMEM_MODEL_EXTRA_FIELDS='{"reasoning_effort": "none", "temperature": null}')

    mine(home.transcript(DECISION, "Yes."))

    assert model.messages[0].body["reasoning_effort"] == "none" and "temperature" not in model.messages[0].body


@pytest.mark.parametrize("value", ["enable_thinking: false", "[1]", '{"stream": true}'])
def test_bad_extra_fields_are_refused_by_name(home, monkeypatch, value):
    monkeypatch.setenv("MEMEM_MODEL_EXTRA_FIELDS", value)

    with pytest.raises(MememError, match="MEMEM_MODEL_EXTRA_FIELDS"):
        load_config()
