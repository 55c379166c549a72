"""The gate's record of each model call that LiteLLM makes inside Harbor's process. Never a prompt or a key."""

import atexit
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from trialtop.harbor.plugin.records import RecordFile

CURRENT_TRIAL: ContextVar[str | None] = ContextVar("trialtop_trial", default=None)


class Ledger:
    def __init__(
        self, job_dir: Path, after_call: Callable[[], None], harmless: Callable[[], AbstractContextManager[None]]
    ) -> None:
        """`harmless` tells the user of a fault, which LiteLLM would swallow."""
        self._file = RecordFile(job_dir / "trialtop-ledger.jsonl")
        self._after_call, self._harmless = after_call, harmless
        self._sent: dict[str, dict[str, Any]] = {}  # requests with no answer yet, by LiteLLM's call ID
        self._attached = False

    def attach(self) -> None:
        """Does nothing until an agent has imported LiteLLM, which costs seconds and 250 MB."""
        litellm = sys.modules.get("litellm")
        if self._attached or litellm is None or not hasattr(litellm, "acompletion"):
            return
        from litellm.integrations.custom_logger import CustomLogger

        ledger = self

        class Logger(CustomLogger):  # type: ignore[misc]
            def log_pre_api_call(self, model: str, messages: Any, kwargs: dict[str, Any]) -> None:
                with ledger._harmless():
                    ledger._open(kwargs["litellm_call_id"], model)

            def log_success_event(self, kwargs: Any, response_obj: Any, start_time: Any, end_time: Any) -> None:
                with ledger._harmless():
                    ledger._close(kwargs["litellm_call_id"], end_time.timestamp(), **_answer(response_obj))

            def log_failure_event(self, kwargs: Any, response_obj: Any, start_time: Any, end_time: Any) -> None:
                with ledger._harmless():
                    ledger._close(kwargs["litellm_call_id"], end_time.timestamp(), status=_status(kwargs["exception"]))

            async def async_log_success_event(self, **event: Any) -> None:
                self.log_success_event(**event)

            async def async_log_failure_event(self, **event: Any) -> None:
                self.log_failure_event(**event)

        self._attached = True
        litellm.callbacks.append(Logger())
        atexit.register(self._close_unanswered)

    def _open(self, call_id: str, model: str) -> None:
        self._close(call_id, time.time())  # LiteLLM tries again, so the try before failed
        self._sent[call_id] = {"at": time.time(), "trial": CURRENT_TRIAL.get(), "model": model}

    def _close(self, call_id: str, ended: float | None = None, **facts: object) -> None:
        """LiteLLM may tell of one answer twice, and of a failure for which no request went out."""
        if call := self._sent.pop(call_id, None):
            latency = None if ended is None else max(0.0, round(ended - call["at"], 3))
            with self._harmless():
                self._file.append(**call, latency=latency, **facts)
            self._after_call()

    def _close_unanswered(self) -> None:
        """A call in flight at a timeout or a cancel gets no callback."""
        for call_id in list(self._sent):
            self._close(call_id)


def _answer(response: Any) -> dict[str, Any]:
    return {
        "status": 200,
        "provider": _field(response, "provider", kind=str),
        "input": _field(response, "usage", "prompt_tokens"),
        "cached": _field(response, "usage", "prompt_tokens_details", "cached_tokens"),
        "output": _field(response, "usage", "completion_tokens"),
        "reasoning": _field(response, "usage", "completion_tokens_details", "reasoning_tokens"),
        "cost": _charged(response),
        "cache_write": _field(response, "usage", "prompt_tokens_details", "cache_write_tokens")
        or _field(response, "usage", "cache_creation_input_tokens"),
    }


def _charged(response: Any) -> Any:
    """With the user's own key for a provider, OpenRouter's `cost` is only its fee."""
    cost = _field(response, "usage", "cost", kind=(int, float))
    if not _field(response, "usage", "is_byok", kind=bool):
        return cost
    upstream = _field(response, "usage", "cost_details", "upstream_inference_cost", kind=(int, float))
    return None if upstream is None else upstream + (cost or 0)


def _status(error: Exception) -> Any:
    """LiteLLM gives a status code to a timeout and to a failed connection, though no answer came."""
    return None if type(error).__name__ in ("Timeout", "APIConnectionError") else _field(error, "status_code")


def _field(value: Any, *names: str, kind: type | tuple[type, ...] = int) -> Any:
    for name in names:
        value = value.get(name) if isinstance(value, dict) else getattr(value, name, None)
    return value if isinstance(value, kind) else None
