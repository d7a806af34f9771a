"""The OpenAI and Ollama routes: what to send, and how to read the reply or its stream."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from harness.checks.outcome import CheckFailed

_BAD_ENDS = ("error", "abort", "aborted", "cancelled", "canceled", "timeout")


@dataclass(frozen=True)
class Reply:
    text: str
    finish: str | None
    tokens: int | None


@dataclass(frozen=True)
class Route:
    name: str
    path: str
    chat: bool
    ollama: bool

    def body(self, model: str, prompt: str, tokens: int, stream: bool) -> dict[str, Any]:
        asked = (
            {"messages": [{"role": "user", "content": prompt}]} if self.chat else {"prompt": prompt}
        )
        if self.ollama:
            options = {"num_predict": tokens, "temperature": 0, "repeat_penalty": 1}
            return {"model": model, **asked, "stream": stream, "options": options}
        return {"model": model, **asked, "stream": stream, "max_tokens": tokens, "temperature": 0}

    def read(self, content: str, stream: bool) -> Reply:
        read_part: Callable[[Any], Reply] = _ollama_part if self.ollama else _openai_part
        try:
            parts = [read_part(_checked(event)) for event in self._events(content, stream)]
        except (ValueError, TypeError, AttributeError, LookupError, RecursionError):
            raise CheckFailed(f"{self.path} gave a malformed reply: {content[-200:]!r}") from None
        finish = next((part.finish for part in reversed(parts) if part.finish), None)
        if str(finish).lower() in _BAD_ENDS:
            raise CheckFailed(f"{self.path} ended its reply with '{finish}'")
        said_done = not self.ollama and content.rstrip().endswith("[DONE]")
        if stream and finish is None and not said_done:
            raise CheckFailed(
                f"the stream of {self.path} stopped after {len(parts)} events, unfinished"
            )
        tokens = next((part.tokens for part in reversed(parts) if part.tokens), None)
        return Reply("".join(part.text for part in parts), finish, tokens)

    def _events(self, content: str, stream: bool) -> Iterator[Any]:
        if not stream:
            yield json.loads(content)
            return
        for line in filter(None, map(str.strip, content.split("\n"))):
            field, _, data = line.partition(":")
            if self.ollama:
                yield json.loads(line)
            elif field == "error":
                yield {"error": data.strip()}
            elif field == "data" and data.strip() != "[DONE]":
                yield json.loads(data)


ROUTES = {
    route.name: route
    for route in (
        Route("openai-completions", "/v1/completions", chat=False, ollama=False),
        Route("openai-chat", "/v1/chat/completions", chat=True, ollama=False),
        Route("ollama-generate", "/api/generate", chat=False, ollama=True),
        Route("ollama-chat", "/api/chat", chat=True, ollama=True),
    )
}


def _checked(event: Any) -> Any:
    if error := event.get("error"):
        raise CheckFailed(f"the engine sent an error: {str(error)[:300]}")
    return event


def _openai_part(event: Any) -> Reply:
    choice = (event["choices"] or [{}])[0]
    message = choice.get("delta") or choice.get("message") or {}
    reasoning = message.get("reasoning_content") or ""
    text = reasoning + (choice.get("text") or message.get("content") or "")
    return Reply(
        text, choice.get("finish_reason"), (event.get("usage") or {}).get("completion_tokens")
    )


def _ollama_part(event: Any) -> Reply:
    text = "" + (event.get("response") or (event.get("message") or {}).get("content") or "")
    finish = (event.get("done_reason") or "done") if event["done"] else None
    return Reply(text, finish, event.get("eval_count"))
