"""One reply, or one error, as Anthropic's Messages, OpenAI's Responses and Google's generateContent stream it."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass

# The tokens of every reply. Reasoning is a part of the output.
FRESH, CACHE_READ, CACHE_WRITE, OUTPUT, REASONING = 100, 20_000, 2_000, 500, 200
INPUT = FRESH + CACHE_READ + CACHE_WRITE


@dataclass(frozen=True)
class Vendor:
    key: str
    key_variable: str
    url_variable: str
    url_path: str
    call_path: str  # how the path of a call ends
    prices: tuple[float, ...]  # dollars for a million fresh, cache-read, cache-write and output tokens
    events: Callable  # of a reply's ID, model, text and tool call
    errors: dict[str, tuple[int, dict]]

    @property
    def call_cost(self):
        tokens = (FRESH, CACHE_READ, CACHE_WRITE, OUTPUT)
        return sum(count * price for count, price in zip(tokens, self.prices, strict=True)) / 1e6


def _anthropic_events(reply_id, model, text, tool):
    usage = {"input_tokens": FRESH, "cache_read_input_tokens": CACHE_READ, "cache_creation_input_tokens": CACHE_WRITE}
    message = {"id": f"msg_{reply_id}", "type": "message", "role": "assistant", "model": model, "content": []}
    # As in the real API, the first event counts one output token, and only the last counts them all.
    yield {"type": "message_start", "message": message | {"stop_reason": None, "usage": usage | {"output_tokens": 1}}}
    blocks = [({"type": "text", "text": ""}, {"type": "text_delta", "text": text})]
    if tool:
        start = {"type": "tool_use", "id": f"toolu_{reply_id}", "name": tool["name"], "input": {}}
        blocks.append((start, {"type": "input_json_delta", "partial_json": json.dumps(tool["args"])}))
    for index, (start, delta) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    stop = {"stop_reason": "tool_use" if tool else "end_turn"}
    yield {"type": "message_delta", "delta": stop, "usage": usage | {"output_tokens": OUTPUT}}
    yield {"type": "message_stop"}


def _openai_events(reply_id, model, text, tool):
    response = {"id": f"resp_{reply_id}", "model": model, "created_at": int(time.time())}
    yield {"type": "response.created", "response": response}
    content = [{"type": "output_text", "text": text, "annotations": []}]
    items = [{"type": "message", "id": f"msg_{reply_id}", "role": "assistant", "content": content}]
    if tool:
        call = {"type": "function_call", "id": f"fc_{reply_id}", "call_id": f"call_{reply_id}"}
        items.append(call | {"name": tool["name"], "arguments": json.dumps(tool["args"])})
    for index, item in enumerate(items):
        for stage in ("added", "done"):
            kind = f"response.output_item.{stage}"
            yield {"type": kind, "output_index": index, "item": item | {"status": "completed"}}
    usage = {
        "input_tokens": INPUT,
        "input_tokens_details": {"cached_tokens": CACHE_READ},
        "output_tokens": OUTPUT,
        "output_tokens_details": {"reasoning_tokens": REASONING},
        "total_tokens": INPUT + OUTPUT,
    }
    yield {"type": "response.completed", "response": response | {"usage": usage}}


def _google_events(reply_id, model, text, tool):
    parts = [{"text": text}, *([{"functionCall": tool}] if tool else [])]
    yield {
        "responseId": reply_id,
        "modelVersion": model,
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
        "usageMetadata": {
            "promptTokenCount": INPUT,
            "cachedContentTokenCount": CACHE_READ,
            "candidatesTokenCount": OUTPUT - REASONING,
            "thoughtsTokenCount": REASONING,
            "totalTokenCount": INPUT + OUTPUT,
        },
    }


def _anthropic_error(status, kind, message):
    return status, {"type": "error", "error": {"type": kind, "message": message}}


def _openai_error(status, kind, message):
    return status, {"error": {"type": kind, "code": kind, "message": message}}


def _google_error(status, kind, message):
    return status, {"error": {"code": status, "status": kind, "message": message}}


_NO_QUOTA = "You exceeded your current quota, please check your plan and billing details."

# By the prefix of Harbor's model name. The prices are those of claude-sonnet-4-5, gpt-5.1 and gemini-2.5-pro.
VENDORS = {
    "anthropic": Vendor(
        key="sk-ant-api03-" + "1ab0" * 12,
        key_variable="ANTHROPIC_API_KEY",
        url_variable="ANTHROPIC_BASE_URL",
        url_path="",
        call_path="/messages",
        prices=(3, 0.3, 3.75, 15),
        events=_anthropic_events,
        errors={
            "ratelimit": _anthropic_error(
                429, "rate_limit_error", "This request would exceed your organization's rate limit."
            ),
            "overloaded": _anthropic_error(529, "overloaded_error", "Overloaded"),
            "badkey": _anthropic_error(401, "authentication_error", "invalid x-api-key"),
            "broke": _anthropic_error(
                400, "invalid_request_error", "Your credit balance is too low to access the Anthropic API."
            ),
        },
    ),
    "openai": Vendor(
        key="sk-proj-" + "1ab0" * 12,
        key_variable="OPENAI_API_KEY",
        url_variable="OPENAI_BASE_URL",
        url_path="/v1",
        call_path="/responses",
        prices=(1.25, 0.125, 1.25, 10),
        events=_openai_events,
        errors={
            "ratelimit": _openai_error(
                429, "rate_limit_exceeded", "Rate limit reached on tokens per min (TPM). Please try again in 1s."
            ),
            "overloaded": _openai_error(
                503, "server_is_overloaded", "The engine is currently overloaded, please try again later."
            ),
            "badkey": _openai_error(401, "invalid_api_key", "Incorrect API key provided."),
            "broke": _openai_error(429, "insufficient_quota", _NO_QUOTA),
        },
    ),
    "gemini": Vendor(
        key="AIzaLab" + "1ab0" * 8,
        key_variable="GEMINI_API_KEY",
        url_variable="GOOGLE_GEMINI_BASE_URL",
        url_path="",
        call_path=":streamGenerateContent",
        prices=(1.25, 0.125, 1.25, 10),
        events=_google_events,
        errors={
            "ratelimit": _google_error(429, "RESOURCE_EXHAUSTED", "Resource has been exhausted (e.g. check quota)."),
            "overloaded": _google_error(503, "UNAVAILABLE", "The model is overloaded. Please try again later."),
            "badkey": _google_error(400, "INVALID_ARGUMENT", "API key not valid. Please pass a valid API key."),
            "broke": _google_error(429, "RESOURCE_EXHAUSTED", _NO_QUOTA),
        },
    ),
}
