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
_TOO_LONG = re.compile(r"(?i)context.(?:size|length|window)|maximum context|prompt is too long|too many tokens")
_NO_SUCH_MODEL = re.compile(r"(?i)model.{0,80}(?:not.found|not exist|required)|(?:invalid|unknown|provide a) model")
_NO_SCHEMAS = re.compile(r"(?i)response_format|json_schema")
_UNAVAILABLE = (HTTPStatus.BAD_GATEWAY, HTTPStatus.SERVICE_UNAVAILABLE)


class _Message(BaseModel):
    content: str | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Tokens(BaseModel):
    prompt_tokens: NonNegativeInt = 0
    completion_tokens: NonNegativeInt = 0


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    usage: _Tokens | None = None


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
        response = self._request("chat/completions", self._body(question, enforced=True), started, question.timeout)
        if question.schema and response.status == HTTPStatus.BAD_REQUEST and _NO_SCHEMAS.search(response.text):
            response = self._request(
                "chat/completions", self._body(question, enforced=False), started, question.timeout
            )
        if response.status != HTTPStatus.OK:
            raise self._failure(response)
        return self._answer(response, question)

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
        return [Finding("model", True, f"{self.model or 'the model'} at {self.name} takes every model call")]

    def _body(self, question: ModelQuestion, *, enforced: bool) -> dict[str, object]:
        """Return a request's body. A server that cannot enforce a schema is shown it instead."""
        body: dict[str, object] = {"model": self.model} if self.model else {}
        instructions = question.instructions
        if question.schema and enforced:
            form = {"name": "reply", "strict": True, "schema": replies.strict_schema(question.schema)}
            body["response_format"] = {"type": "json_schema", "json_schema": form}
        elif question.schema:
            instructions += f"\n\nAnswer with only a JSON object of this schema: {json.dumps(question.schema)}"
        body["messages"] = [{"role": "system", "content": instructions}, {"role": "user", "content": question.message}]
        return body

    def _request(self, route: str, body: dict[str, object] | None, started: float, seconds: float) -> _Response:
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
        if status == HTTPStatus.TOO_MANY_REQUESTS:
            seconds = int(response.retry_after) if response.retry_after.isdecimal() else _RETRY_SECONDS
            return ModelUnavailableError(
                message, Outcome.LIMIT, retry_after=min(max(seconds, 1), _LONGEST_RETRY_SECONDS)
            )
        if status in _UNAVAILABLE:
            return ModelUnavailableError(message, Outcome.OFFLINE)
        if _TOO_LONG.search(response.text):
            return TooLongError(message, Outcome.TOO_LONG)
        if status < HTTPStatus.BAD_REQUEST or (status == HTTPStatus.BAD_REQUEST and _NO_SUCH_MODEL.search(message)):
            return ModelUnavailableError(message, Outcome.DENIED)
        return error_for_status(status, message)

    def _answer(self, response: _Response, question: ModelQuestion) -> ModelAnswer:
        try:
            completion = _Completion.model_validate_json(response.text)
        except ValidationError:
            raise ServerError(self._told(f"sent no chat completion: {_reason(response.text)}")) from None
        tokens, choice = completion.usage or _Tokens(), completion.choices[0]
        usage = TokenUsage(tokens.prompt_tokens, tokens.completion_tokens)
        if question.schema and choice.finish_reason == "length":
            error = TooLongError("The model's reply was cut off")
        elif _was_truncated(question, tokens):
            error = TooLongError(f"The server read only {tokens.prompt_tokens:,} tokens of the question")
        else:
            thoughts_left_out = (choice.message.content or "").rpartition("</think>")[2]
            return ModelAnswer(thoughts_left_out.strip(), usage)
        error.usage = usage
        raise error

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


def _was_truncated(question: ModelQuestion, tokens: _Tokens) -> bool:
    """Return whether the server silently dropped part of the question, as Ollama does with what exceeds its context.

    No language has eight characters to a token.
    """
    smallest_context = 2000
    return smallest_context <= tokens.prompt_tokens < len(question.instructions + question.message) / 8


def _is_loopback(host: str) -> bool:
    """Return whether a host is this machine, whose calls no proxy may be handed."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified
