"""Any server that speaks OpenAI's chat API: Ollama, llama.cpp, LM Studio, vLLM or a company's gateway."""

import json
import re
import time
from dataclasses import replace
from http import HTTPStatus

import httpx2
from django.conf import settings
from pydantic import AliasChoices, BaseModel, Field, NonNegativeInt, ValidationError

from memories.search.terms import CJK
from mining.llm.backend import (
    Backend,
    Finding,
    ModelAnswer,
    ModelError,
    ModelQuestion,
    ModelUnavailableError,
    TooLongError,
    failure,
    timed_out,
)
from mining.llm.replies import strict_schema
from mining.models import Outcome

_CONNECT_SECONDS = 10
_MAX_REPLY_BYTES = 5_000_000
_LOOPBACK = re.compile(r"(?:.+\.)?localhost|127\.[\d.]+|0\.0\.0\.0|::1?")  # no proxy may be handed its calls
_SMALLEST_CUT = 2000  # tokens; a lower count from an unknown server is taken for one that it made up
_TEMPERATURE = 0.2  # given none, Ollama takes 1.0, at which a small model misquotes
_CHOOSE_ONE = "Set MEMEM_MODEL to one of its models: "
_UNAVAILABLE = (HTTPStatus.BAD_GATEWAY, HTTPStatus.SERVICE_UNAVAILABLE)
_BAD_REQUEST = (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY)

Body = dict[str, object]


class _Part(BaseModel):
    type: str = "text"
    text: str = ""


class _Message(BaseModel):
    content: str | list[_Part] | None = None  # Mistral sends parts, with its thinking among them
    reasoning_content: str | None = Field(None, validation_alias=AliasChoices("reasoning_content", "reasoning"))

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
    def tokens(self) -> tuple[int, int]:
        """How many the server says that it read and wrote."""
        usage = self.usage or _Tokens()
        return usage.prompt_tokens or 0, usage.completion_tokens or 0


class OpenAiServer(Backend):
    login_fix = "Set MEMEM_MODEL_KEY to a key that the server accepts, then run `memem stop`."

    def __init__(self) -> None:
        self._url = httpx2.URL(settings.MEMEM.model_url)
        self._key: str = settings.MEMEM.model_key.get_secret_value().strip()
        self.name = self.account = str(self._url.copy_with(userinfo=b"", query=None))  # either may hold a secret
        # The default model is Claude's. A server with one model needs no name.
        self.model = settings.MEMEM.model if "model" in settings.MEMEM.model_fields_set else ""

    def ask(self, question: ModelQuestion) -> ModelAnswer:
        started = time.monotonic()
        body: Body = {"model": self.model or None, "temperature": _TEMPERATURE}
        if question.schema:
            form = {"name": "reply", "strict": True, "schema": strict_schema(question.schema)}
            body["response_format"] = {"type": "json_schema", "json_schema": form}
        # The user's extra fields come last, and a null among them takes a field out.
        body = {key: value for key, value in (body | settings.MEMEM.model_extra_fields).items() if value is not None}
        response = self._chat(question, body, started)
        while response.status_code in _BAD_REQUEST and self._amend(body, response.text):
            response = self._chat(question, body, started)
        completion = self._completion(response)
        choice, (read, written) = completion.choices[0], completion.tokens
        text, error = choice.message.answer, None
        if question.schema and not text:  # LM Studio holds a reasoning model's thoughts to the schema
            text = choice.message.reasoning_content or ""
        if question.schema and choice.finish_reason == "length":
            error = TooLongError("The model's reply was cut off")
        elif _may_be_cut(question, completion):
            # Asked with a few more words, a server that cuts a prompt to its context counts no more tokens.
            longer = f"{question.instructions}\n\nRead all of the input before you answer."
            probe = self._chat(replace(question, instructions=longer), body | {"max_tokens": 1}, started)
            if probe.status_code not in _BAD_REQUEST and self._completion(probe).tokens[0] <= read:
                fix = "Give the model a larger context: for Ollama, set OLLAMA_CONTEXT_LENGTH."
                error = TooLongError(f"The server read only {read:,} tokens of the question. {fix}")
        return ModelAnswer(text, read, written, error=error)

    def examine(self) -> list[Finding]:
        try:
            models = self._models()
        except ModelError as error:
            fix = "Start that server, or correct MEMEM_MODEL_URL."
            return [Finding("model", False, str(error), self.login_fix if error.outcome == Outcome.LOGGED_OUT else fix)]
        if not self.model and len(models) > 1 and "library" in models.values():  # as Ollama calls its models' owner
            return [Finding("model", False, f"{self.name} has several models", _CHOOSE_ONE + ", ".join(models))]
        return [Finding("model", True, f"{self.model or 'the model'} at {self.name} takes every model call")]

    def _amend(self, body: Body, complaint: str) -> bool:
        """Change a body so that the server that refused it would take it. Returns False if no field is at fault."""
        if "response_format" in body and re.search(r"(?i)response_format|json_schema", complaint):
            del body["response_format"]
        elif "temperature" in body and "temperature" in complaint:  # OpenAI's reasoning models take none
            del body["temperature"]
        elif "enable_thinking" not in body and "enable_thinking" in complaint:  # DashScope's open Qwen3 models
            body["enable_thinking"] = False
        elif "model" not in body and failure(complaint, HTTPStatus.BAD_REQUEST).outcome == Outcome.DENIED:
            models = self._models()  # Ollama wants even its only model named
            body["model"] = name = "".join(models)
            # It passes a cloud model's calls on to its own service, which only the user may choose.
            if len(models) != 1 or name.endswith("cloud"):
                fix = _CHOOSE_ONE + ", ".join(models)
                raise ModelUnavailableError(self._told(f"needs a model's name. {fix}"), Outcome.DENIED)
        else:
            return False
        return True

    def _models(self) -> dict[str, object]:
        """Return the owner of each of its chat models, by name. A server need not list any."""
        response = self._request("models", None, time.monotonic(), _CONNECT_SECONDS)
        if response.status_code in (HTTPStatus.UNAUTHORIZED, *_UNAVAILABLE):
            raise self._failure(response)
        try:
            return {each["id"]: each.get("owned_by") for each in response.json()["data"] if "embed" not in each["id"]}
        except (ValueError, KeyError, TypeError):
            return {}

    def _chat(self, question: ModelQuestion, body: Body, started: float) -> httpx2.Response:
        instructions = question.instructions
        if question.schema and "response_format" not in body:
            instructions += f"\n\nAnswer with only a JSON object of this schema: {json.dumps(question.schema)}"
        messages = [{"role": "system", "content": instructions}, {"role": "user", "content": question.message}]
        return self._request("chat/completions", body | {"messages": messages}, started, question.timeout)

    def _request(self, path: str, body: Body | None, started: float, seconds: float) -> httpx2.Response:
        """Make one request, which follows no redirect and ends within `seconds` of the start."""
        if not re.fullmatch(r"[ -~]*", self._key):
            raise ModelUnavailableError("MEMEM_MODEL_KEY holds a character that no key has", Outcome.LOGGED_OUT)
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        url = self._url.copy_with(path=f"{self._url.path.rstrip('/').removesuffix('/chat/completions')}/{path}")
        left = max(0.01, started + seconds - time.monotonic())
        timeout = httpx2.Timeout(left, connect=min(left, _CONNECT_SECONDS))
        content = b""
        try:
            with (
                httpx2.Client(headers=headers, timeout=timeout, trust_env=not _LOOPBACK.fullmatch(url.host)) as client,
                client.stream("POST" if body else "GET", url, json=body) as response,
            ):
                for chunk in response.iter_bytes():  # the client's own timeout starts anew with each chunk
                    content += chunk
                    if time.monotonic() > started + seconds:
                        raise timed_out(seconds)
                    if len(content) > _MAX_REPLY_BYTES:
                        raise ModelError(f"{self.name} sent more than {_MAX_REPLY_BYTES:,} bytes")
        except (httpx2.ReadTimeout, httpx2.WriteTimeout):
            raise timed_out(seconds) from None
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
            raise ModelUnavailableError(self._told(f"cannot be reached: {error}"), Outcome.OFFLINE) from None
        except httpx2.RequestError as error:
            raise ModelError(self._told(f"broke off: {error}"), Outcome.DOWN) from None
        response.headers.pop("content-encoding", None)  # it is decoded already
        return httpx2.Response(response.status_code, headers=response.headers, content=content)

    def _completion(self, response: httpx2.Response) -> _Completion:
        if response.status_code != HTTPStatus.OK:
            raise self._failure(response)
        try:
            return _Completion.model_validate_json(response.text)
        except ValidationError:
            raise ModelError(self._told(f"sent no chat completion: {_reason(response)}"), Outcome.DOWN) from None

    def _failure(self, response: httpx2.Response) -> ModelError:
        status = response.status_code
        error = failure(self._told(f"answered {status}: {_reason(response)}"), status, response.text)
        if error.outcome == Outcome.DOWN and status in _UNAVAILABLE:  # as while it loads its model
            return ModelUnavailableError(str(error), Outcome.OFFLINE)
        if (seconds := response.headers.get("retry-after", "")).isdecimal():
            error.retry_after = min(max(int(seconds), 1), 3600)
        return error

    def _told(self, text: str) -> str:
        """Return a message about this server, without the key: some servers quote one that they refuse."""
        return f"{self.name} {text.replace(self._key, '[key]') if self._key else text}"


def _reason(response: httpx2.Response) -> str:
    try:
        return str(response.json()["error"]["message"])
    except (ValueError, KeyError, TypeError):
        return response.text


def _may_be_cut(question: ModelQuestion, completion: _Completion) -> bool:
    """Return whether the count of tokens hints that the server dropped a part of the question in silence.

    Ollama cuts what exceeds its context to half of that, or in older versions to all of it, give or take a few tokens.
    A gateway in front of it hides its name, but not that round count.
    """
    read, _ = completion.tokens
    is_ollama = completion.system_fingerprint == "fp_ollama"
    if read < _SMALLEST_CUT and not is_ollama:
        return False
    text = question.instructions + question.message
    fewest = len(text) / 5 + len(re.findall(f"[{CJK}]", text)) * 0.4  # few tokenizers need less
    round_steps = (500, 512) if is_ollama else (2000, 2048)  # each false alarm costs a second request
    return read < fewest or any((read + 1) % step < 16 for step in round_steps)
