"""A scripted server that speaks OpenAI's chat API, on loopback. Script it as you would the Model."""

import json

from tests.support.model import Model


class ChatServer(Model):
    context = None  # in characters; a longer question is refused as llama-server refuses it
    tokens_read = 10**9  # Ollama reads no more than its context holds

    @property
    def messages(self):
        return [each for each in self.requests if each.path == "/v1/chat/completions"]

    def _answer(self, request):
        headers = {"content-type": "application/json"}
        if request.path != "/v1/chat/completions":
            return 200, headers, json.dumps({"data": [{"id": "small"}]})
        if self.context and len(request.text) > self.context:
            error = {"type": "exceed_context_size_error", "message": "request exceeds the available context size"}
            return 400, headers, json.dumps({"error": error})
        reply = self._choose(request)
        self._closing.wait(reply.delay)
        if reply.status != 200:
            return reply.status, headers | reply.headers, json.dumps({"error": {"message": reply.content}})
        content = reply.content if isinstance(reply.content, str) else json.dumps(reply.content[0]["input"])
        choice = {"message": {"role": "assistant", "content": content}, "finish_reason": reply.stop_reason or "stop"}
        usage = {"prompt_tokens": min(request.size // 4, self.tokens_read), "completion_tokens": len(content) // 4}
        maker = {"system_fingerprint": "fp_ollama"} if self.tokens_read != ChatServer.tokens_read else {}
        return 200, headers, json.dumps({"choices": [choice], "usage": usage, **maker})
