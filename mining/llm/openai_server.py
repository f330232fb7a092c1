"""Any server that speaks OpenAI's chat API: Ollama, llama.cpp, LM Studio, vLLM or a company's gateway."""

import ipaddress
import json
import re
import time
from dataclasses import dataclass
from http import HTTPStatus

import httpx2
from django.conf import settings
from pydantic import BaseModel, Field, NonNegativeInt, ValidationError

from memories.search.terms import CJK
from mining.llm import replies
from mining.llm.backend import (
    Finding,
    ModelAnswer,
    ModelError,
    ModelQuestion,
    ModelUnavailableError,
    ServerError,
    TokenUsage,
    TooLongError,
    error_for_status,
    one_line,
    timed_out,
)
from mining.models import Outcome

_CONNECT_SECONDS = 10
_RETRY_SECONDS = 60  # after a 429 that names no time
_LONGEST_RETRY_SECONDS = 3600
_MAX_REPLY_BYTES = 5_000_000
_SMALLEST_CUT = 2000  # tokens; a lower count is taken for one that the server made up
_TEMPERATURE = 0.2  # given none, Ollama takes 1.0, at which a small model misquotes
_TOO_LONG = re.compile(
    r"(?i)context.(?:size|length|window)|maximum context|prompt is too long|request too large"
    r"|input.(?:length|token)[^.]{0,40}(?:should be|exceed|too long)|exceeded model token limit"
    r"|too many tokens(?!,| per)"  # "Too many tokens, please wait" is a rate limit
)
_NO_CREDIT = re.compile(r"(?i)arrearage|overdue|insufficient.(?:quota|balance)|credit balance|欠费|余额不足")
_NO_SUCH_MODEL = re.compile(r"(?i)model.{0,80}(?:not.found|not exist|required)|(?:invalid|unknown|provide a) model")
_NO_SCHEMAS = re.compile(r"(?i)response_format|json_schema")
_UNAVAILABLE = (HTTPStatus.BAD_GATEWAY, HTTPStatus.SERVICE_UNAVAILABLE)
_BAD_REQUEST = (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY)

Body = dict[str, object]


class _Part(BaseModel):
    type: str = "text"
    text: str = ""


class _Message(BaseModel):
    content: str | list[_Part] | None = None  # Mistral sends parts, with its thinking among them
    reasoning_content: str | None = None
    reasoning: str | None = None  # the same, as Ollama and vLLM name it

    @property
    def answer(self) -> str:
        """Return the text without the model's thinking."""
        text = self.content or ""
        if isinstance(text, list):
            text = "".join(part.text for part in text if part.type == "text")
        return text.rpartition("</think>")[2].strip()


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Tokens(BaseModel):
    prompt_tokens: NonNegativeInt | None = None
    completion_tokens: NonNegativeInt | None = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    usage: _Tokens | None = None
    system_fingerprint: str | None = None

    @property
    def token_usage(self) -> TokenUsage:
        tokens = self.usage or _Tokens()
        return TokenUsage(tokens.prompt_tokens or 0, tokens.completion_tokens or 0)


class _ListedModel(BaseModel):
    id: str
    owned_by: str | None = None


class _ModelList(BaseModel):
    data: list[_ListedModel]


@dataclass(frozen=True)
class _Response:
    status: int
    text: str
    retry_after: str


class OpenAiServer:
    login_fix = "Set MEMEM_MODEL_KEY to a key that the server accepts, then run `memem stop`."

    def __init__(self) -> None:
        self._url = httpx2.URL(settings.MEMEM.model_url)
        self._key: str = settings.MEMEM.model_key.get_secret_value().strip()
        self.name = self.account = str(self._url.copy_with(userinfo=b"", query=None))  # either may hold a secret
        # The default model is Claude's. A server with one model needs no name.
        self.model: str = settings.MEMEM.model if "model" in settings.MEMEM.model_fields_set else ""

    def ask(self, question: ModelQuestion) -> ModelAnswer:
        started = time.monotonic()
        body = self._body(question)
        response = self._request("chat/completions", body, started, question.timeout)
        while response.status in _BAD_REQUEST and (amended := self._amended(body, question, response.text)):
            body = amended
            response = self._request("chat/completions", body, started, question.timeout)
        completion = self._completion(response)
        usage, choice = completion.token_usage, completion.choices[0]
        if question.schema and choice.finish_reason == "length":
            error = TooLongError("The model's reply was cut off")
        elif _may_be_cut(question, completion) and self._reads_no_more(body, question, usage.input_tokens, started):
            error = TooLongError(
                f"The server read only {usage.input_tokens:,} tokens of the question. "
                "Give the model a larger context: for Ollama, set OLLAMA_CONTEXT_LENGTH."
            )
        else:
            text = choice.message.answer
            if question.schema and not text:  # LM Studio holds a reasoning model's thoughts to the schema
                text = choice.message.reasoning_content or choice.message.reasoning or ""
            return ModelAnswer(text, usage)
        error.usage = usage
        raise error

    def is_logged_in(self) -> bool | None:
        return None

    def examine(self) -> list[Finding]:
        fix = "Start that server, or correct MEMEM_MODEL_URL."
        try:
            response = self._request("models", None, time.monotonic(), _CONNECT_SECONDS)
        except ModelError as error:
            return [Finding("model", False, str(error), fix)]
        # A server need not list its models, so any other answer shows that it is there.
        if response.status == HTTPStatus.UNAUTHORIZED:
            return [Finding("model", False, str(self._failure(response)), self.login_fix)]
        if response.status in _UNAVAILABLE:
            return [Finding("model", False, str(self._failure(response)), fix)]
        models = _chat_models(response)
        is_ollama = any(each.owned_by == "library" for each in models)
        if is_ollama and not self.model and len(models) > 1:
            return [Finding("model", False, f"{self.name} has several models", _choose_one(models))]
        return [Finding("model", True, f"{self.model or 'the model'} at {self.name} takes every model call")]

    def _body(self, question: ModelQuestion) -> Body:
        """Return a request's body. The user's extra fields come last, and a null among them takes a field out."""
        body: Body = {"model": self.model or None, "temperature": _TEMPERATURE}
        if question.schema:
            form = {"name": "reply", "strict": True, "schema": replies.strict_schema(question.schema)}
            body["response_format"] = {"type": "json_schema", "json_schema": form}
        body |= settings.MEMEM.model_extra_fields
        body = {key: value for key, value in body.items() if value is not None}
        return body | {"messages": _messages(question, body)}

    def _amended(self, body: Body, question: ModelQuestion, complaint: str) -> Body | None:
        """Return the body as a server that refused it would take it, or None if its complaint is about no field."""
        amended = dict(body)
        if "response_format" in body and _NO_SCHEMAS.search(complaint):
            del amended["response_format"]
            amended["messages"] = _messages(question, amended)
        elif "temperature" in body and "temperature" in complaint:  # OpenAI's reasoning models take none
            del amended["temperature"]
        elif "enable_thinking" not in body and "enable_thinking" in complaint:  # DashScope's open Qwen3 models
            amended["enable_thinking"] = False
        elif "model" not in body and _NO_SUCH_MODEL.search(complaint):
            amended["model"] = self._only_model()
        else:
            return None
        return amended

    def _only_model(self) -> str:
        """Return the server's one model, for a server that wants it named even so, as Ollama does."""
        models = _chat_models(self._request("models", None, time.monotonic(), _CONNECT_SECONDS))
        # Ollama passes a cloud model's calls on to its own service, which only the user may choose.
        if len(models) != 1 or models[0].id.endswith("cloud"):
            raise ModelUnavailableError(self._told(f"needs a model's name. {_choose_one(models)}"), Outcome.DENIED)
        return models[0].id

    def _reads_no_more(self, body: Body, question: ModelQuestion, tokens_read: int, started: float) -> bool:
        """Ask again with a few more words. A server that cuts a prompt to its context counts no more tokens then."""
        longer = _messages(question, body, "\n\nRead all of the input before you answer.")
        probe = body | {"messages": longer, "max_tokens": 1}
        response = self._request("chat/completions", probe, started, question.timeout)
        if response.status in _BAD_REQUEST:
            return False  # a server that cuts in silence refuses nothing
        return self._completion(response).token_usage.input_tokens <= tokens_read

    def _request(self, route: str, body: Body | None, started: float, seconds: float) -> _Response:
        """Make one request, which follows no redirect. Raises ModelTimeoutError once `seconds` have passed."""
        if not (self._key.isascii() and self._key.isprintable()):
            raise ModelUnavailableError("MEMEM_MODEL_KEY holds a character that no key has", Outcome.LOGGED_OUT)
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        url = self._url.copy_with(path=f"{self._url.path.rstrip('/').removesuffix('/chat/completions')}/{route}")
        deadline = started + seconds
        left = max(0.01, deadline - time.monotonic())
        timeout = httpx2.Timeout(left, connect=min(left, _CONNECT_SECONDS))
        content = b""
        try:
            with (
                httpx2.Client(headers=headers, timeout=timeout, trust_env=not _is_loopback(url.host)) as client,
                client.stream("POST" if body else "GET", url, json=body) as response,
            ):
                for chunk in response.iter_bytes():  # the client's own timeout starts anew with each chunk
                    content += chunk
                    if time.monotonic() > deadline:
                        raise timed_out(seconds)
                    if len(content) > _MAX_REPLY_BYTES:
                        raise ModelError(f"{self.name} sent more than {_MAX_REPLY_BYTES:,} bytes")
        except (httpx2.ReadTimeout, httpx2.WriteTimeout):
            raise timed_out(seconds) from None
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
            raise ModelUnavailableError(self._told(f"cannot be reached: {error}"), Outcome.OFFLINE) from None
        except httpx2.RequestError as error:
            raise ServerError(self._told(f"broke off: {error}")) from None
        return _Response(
            response.status_code, content.decode(errors="replace"), response.headers.get("retry-after", "")
        )

    def _failure(self, response: _Response) -> ModelError:
        status = response.status
        message = self._told(f"answered {status}: {_reason(response.text)}")
        if _NO_CREDIT.search(response.text):
            return ModelUnavailableError(message, Outcome.LIMIT)
        # Before the status: OpenAI answers 429 to a request that is larger than a whole minute's allowance.
        if _TOO_LONG.search(response.text):
            return TooLongError(message, Outcome.TOO_LONG)
        if status == HTTPStatus.TOO_MANY_REQUESTS:
            seconds = int(response.retry_after) if response.retry_after.isdecimal() else _RETRY_SECONDS
            return ModelUnavailableError(
                message, Outcome.LIMIT, retry_after=min(max(seconds, 1), _LONGEST_RETRY_SECONDS)
            )
        if status in _UNAVAILABLE:
            return ModelUnavailableError(message, Outcome.OFFLINE)
        if status < HTTPStatus.BAD_REQUEST or (status == HTTPStatus.BAD_REQUEST and _NO_SUCH_MODEL.search(message)):
            return ModelUnavailableError(message, Outcome.DENIED)
        return error_for_status(status, message)

    def _completion(self, response: _Response) -> _Completion:
        if response.status != HTTPStatus.OK:
            raise self._failure(response)
        try:
            return _Completion.model_validate_json(response.text)
        except ValidationError:
            raise ServerError(self._told(f"sent no chat completion: {_reason(response.text)}")) from None

    def _told(self, text: str) -> str:
        """Return a message about this server, without the key: some servers quote one that they refuse."""
        if self._key:
            text = text.replace(self._key, "[key]")
        return one_line(f"{self.name} {text}")


def _reason(body: str) -> str:
    try:
        return str(json.loads(body)["error"]["message"])
    except (ValueError, KeyError, TypeError):
        return body


def _messages(question: ModelQuestion, body: Body, more_instructions: str = "") -> list[dict[str, str]]:
    """Return a request's messages. If its body does not enforce the schema, the model is shown that instead."""
    instructions = question.instructions + more_instructions
    if question.schema and "response_format" not in body:
        instructions += f"\n\nAnswer with only a JSON object of this schema: {json.dumps(question.schema)}"
    return [{"role": "system", "content": instructions}, {"role": "user", "content": question.message}]


def _chat_models(response: _Response) -> list[_ListedModel]:
    try:
        listed = _ModelList.model_validate_json(response.text).data
    except ValidationError:
        return []
    return [each for each in listed if "embed" not in each.id]


def _choose_one(models: list[_ListedModel]) -> str:
    return f"Set MEMEM_MODEL to one of its models: {', '.join(each.id for each in models) or 'it lists none'}."


def _may_be_cut(question: ModelQuestion, completion: _Completion) -> bool:
    """Return whether the count of tokens hints that the server dropped a part of the question in silence.

    Ollama cuts what exceeds its context to half of that, or in older versions to all of it, give or take a few tokens.
    """
    read = completion.token_usage.input_tokens
    is_round = min((read + 1) % 500, (read + 1) % 512) < 16
    if completion.system_fingerprint == "fp_ollama" and is_round:
        return True
    # A gateway in front of Ollama hides its name. Few tokenizers need less than this.
    text = question.instructions + question.message
    fewest = len(text) / 5 + len(re.findall(f"[{CJK}]", text)) * 0.4
    return _SMALLEST_CUT <= read < fewest


def _is_loopback(host: str) -> bool:
    """Return whether a host is this machine, whose calls no proxy may be handed."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified
