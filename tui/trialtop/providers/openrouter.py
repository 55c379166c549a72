"""Asks OpenRouter about the key, the models and their endpoints."""

import contextlib
import functools
import hashlib
import math
import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import msgspec
from msgspec import Struct

from trialtop.core.errors import Refusal
from trialtop.core.locations import cache_dir
from trialtop.core.machine import Reading
from trialtop.core.price import Override, Price, PriceList, Rates
from trialtop.core.provider import Account, Endpoint, ListedModel
from trialtop.core.text import safe_line
from trialtop.core.usage import amount, count, sum_known

if TYPE_CHECKING:
    import httpx

TIMEOUT = 8.0
POLL_SECONDS = 30.0
LONGEST_WAIT = 600.0
MODELS_FRESH_SECONDS = 6 * 3600
_CACHE_FORMAT = 2
_RATES = {
    "prompt": "input",
    "completion": "output",
    "input_cache_read": "cache_read",
    "input_cache_write": "cache_write",
    "input_cache_write_1h": "hour_cache_write",
}


class NoKey(Refusal):
    pass


class BadKey(Refusal):
    pass


class NotListed(Refusal):
    """A 403 or a 404: OpenRouter answered, and has no such thing for this key."""


class Busy(Refusal):
    def __init__(self, message: str, retry_after: float) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class _Reply[T](Struct):
    data: T


class _FreeRequests(Struct):
    limit: int | None = None
    remaining: int | None = None


class _Key(Struct):
    usage: float | None = None
    usage_daily: float | None = None
    byok_usage: float | None = None  # what providers charged to the user's own keys
    byok_usage_daily: float | None = None
    limit: float | None = None
    limit_remaining: float | None = None
    free_model_daily_requests: _FreeRequests | None = None


class _Credits(Struct):
    total_credits: float | None = None
    total_usage: float | None = None


class _Offer(Struct):
    """A model, or one of its endpoints."""

    id: str = ""
    name: str | None = None
    tag: str | None = None
    provider_name: str | None = None
    context_length: int | None = None
    pricing: dict[str, Any] | None = None
    supported_parameters: list[str] | None = None
    reasoning: dict[str, Any] | None = None
    uptime_last_30m: float | None = None

    def rate(self, kind: str, pricing: dict[str, Any] | None = None) -> float | None:
        """For a million tokens. Routers give a negative price, which means that it varies."""
        usual = self.pricing or {}
        paid = 1 - min(1, amount(usual.get("discount")) or 0)
        try:
            rate = amount(float((pricing or usual)[kind]) * 1e6)
        except (KeyError, TypeError, ValueError, OverflowError):
            return None
        return rate and round(rate * paid, 9)

    def price(self) -> Price | None:
        pricing = self.pricing or {}
        usual, overrides = self._rates(pricing), pricing.get("overrides")
        if "input" not in usual or "output" not in usual:
            return None
        listed = [each for each in overrides if each and isinstance(each, dict)] if isinstance(overrides, list) else []
        hour = usual.pop("hour_cache_write", None)
        return Price(PriceList.OPENROUTER, Rates(**usual), tuple(filter(None, map(self._override, listed))), hour)

    def _rates(self, pricing: dict[str, Any]) -> dict[str, float]:
        return {name: rate for kind, name in _RATES.items() if (rate := self.rate(kind, pricing)) is not None}

    def _override(self, listed: dict[str, Any]) -> Override | None:
        """None if it has no condition that is known here."""
        above, start, end = (count(listed.get(name)) for name in ("min_prompt_tokens", "utc_start", "utc_end"))
        hours = None if start is None or end is None else (start, end)
        return Override(self._rates(listed), above or 0, hours) if above or hours else None

    @property
    def tools(self) -> bool:
        return "tools" in (self.supported_parameters or ())


class _Endpoints(Struct):
    endpoints: list[_Offer] = []


class _ModelsCache(Struct):
    format: int
    models: list[ListedModel]


def api_base() -> str:
    return (os.environ.get("OPENROUTER_API_BASE") or "https://openrouter.ai/api/v1").rstrip("/")


def api_key() -> str:
    """From the variables that LiteLLM reads; empty if there is none."""
    return (os.environ.get("OPENROUTER_API_KEY") or os.environ.get("OR_API_KEY") or "").strip()


def read_account(timeout: float = TIMEOUT) -> Account:
    if not api_key():
        raise NoKey("No key: set OPENROUTER_API_KEY.")
    key = _get("/key", _Key, timeout)
    free = key.free_model_daily_requests or _FreeRequests()
    usage, today = sum_known((key.usage, key.byok_usage)), sum_known((key.usage_daily, key.byok_usage_daily))
    return Account(usage, today, key.limit, key.limit_remaining, _credits(timeout), free.remaining, free.limit)


def _credits(timeout: float) -> float | None:
    """A key that may not read the balance gets a 403, or two zeros."""
    try:
        credits = _get("/credits", _Credits, timeout)
    except Refusal:
        return None
    bought, used = credits.total_credits, credits.total_usage
    return None if bought is None or used is None or not (bought or used) else bought - used


class AccountWatcher:
    """Call `poll` as often as you like: it asks twice a minute, and less often after each failure."""

    def __init__(self) -> None:
        self._reading: Reading[Account] = Reading()
        self._wait = POLL_SECONDS
        self._due = 0.0

    def poll(self) -> Reading[Account]:
        if time.monotonic() < self._due:
            return self._reading
        try:
            account, last = read_account(), self._reading.value
            if account.credits is None and last and last.credits is not None:
                kept = msgspec.structs.replace(account, credits=last.credits)
                self._reading = Reading(kept, self._reading.at, "The balance could not be refreshed.")
            else:
                self._reading = Reading(account, time.time())
            self._wait = POLL_SECONDS
        except Refusal as refusal:
            self._reading = msgspec.structs.replace(self._reading, problem=str(refusal))
            asked = refusal.retry_after if isinstance(refusal, Busy) else 0
            self._wait = min(LONGEST_WAIT, max(self._wait * 2, asked))
        self._due = time.monotonic() + self._wait
        return self._reading


def list_models(timeout: float = TIMEOUT, max_age: float = MODELS_FRESH_SECONDS) -> list[ListedModel]:
    """From the cache while it is younger than `max_age` seconds, and at any age if OpenRouter cannot be asked."""
    path = _models_file()
    cached, age = _cached_models(path)
    if cached and age < max_age:
        return cached
    try:
        offers = _get("/models", list[_Offer], timeout)
    except Refusal:
        if cached:
            return cached
        raise
    models = [
        ListedModel(
            safe_line(offer.id),
            safe_line(offer.name or ""),
            offer.context_length,
            offer.rate("prompt"),
            offer.rate("completion"),
            offer.tools,
            bool((offer.reasoning or {}).get("mandatory")),
            offer.price(),
        )
        for offer in offers
        if offer.id
    ]
    with contextlib.suppress(OSError):  # a torn or missing cache only costs the next caller a request
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(msgspec.json.encode(_ModelsCache(_CACHE_FORMAT, models)))
    return models


def remembered_models() -> list[ListedModel]:
    """As they were last fetched, however long ago."""
    return _cached_models(_models_file())[0]


def _models_file() -> Path:
    return cache_dir() / f"models-{hashlib.sha256(api_base().encode()).hexdigest()[:12]}.json"


def _cached_models(path: Path) -> tuple[list[ListedModel], float]:
    try:
        cache = msgspec.json.decode(path.read_bytes(), type=_ModelsCache)
        return cache.models, time.time() - path.stat().st_mtime if cache.format == _CACHE_FORMAT else math.inf
    except (OSError, ValueError, msgspec.DecodeError):
        return [], 0


def list_endpoints(model: str, timeout: float = TIMEOUT) -> list[Endpoint]:
    """`model` is OpenRouter's own ID, or LiteLLM's name for it."""
    if model.count("/") > 1:
        model = model.removeprefix("openrouter/")
    offers = _get(f"/models/{quote(model, safe='/:')}/endpoints", _Endpoints, timeout).endpoints
    return [
        Endpoint(
            safe_line(offer.tag),
            safe_line(offer.provider_name or ""),
            offer.context_length,
            offer.rate("prompt"),
            offer.rate("completion"),
            offer.tools,
            None if offer.uptime_last_30m is None else offer.uptime_last_30m / 100,
        )
        for offer in offers
        if offer.tag
    ]


@functools.cache
def _client() -> "httpx.Client":
    """Shared, because loading the certificates costs more than a request."""
    import httpx

    return httpx.Client()


def _get[T](path: str, kind: type[T], timeout: float) -> T:
    """No message quotes the library's error, which can hold the key or a proxy's password."""
    import httpx

    key = api_key()
    if not (key.isascii() and key.isprintable()):
        raise BadKey("Bad key: OPENROUTER_API_KEY holds a character that no key has.")
    try:
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        response = _client().get(api_base() + path, headers=headers, timeout=timeout)
    except httpx.TimeoutException:
        raise Refusal("OpenRouter timed out.") from None
    except (httpx.InvalidURL, httpx.UnsupportedProtocol):
        raise Refusal("OPENROUTER_API_BASE is not a URL.") from None
    except httpx.HTTPError:
        raise Refusal("No network: OpenRouter cannot be reached.") from None
    except (OSError, ValueError, ImportError):
        raise Refusal("A proxy or CA variable cannot be used: see `trialtop doctor`.") from None
    status = response.status_code
    if status == 401:
        raise BadKey("Bad key (401): check OPENROUTER_API_KEY.")
    if status in (403, 404):
        raise NotListed(f"OpenRouter refused {path} ({status}).")
    if status != 200:
        asked = response.headers.get("Retry-After", "")
        what = "is rate-limiting us" if status == 429 else "has a fault"
        raise Busy(f"OpenRouter {what} ({status}).", float(asked) if asked.isdecimal() else 0)
    try:
        reply: _Reply[T] = msgspec.json.decode(response.content, type=_Reply[kind], strict=False)  # type: ignore[valid-type]
    except (msgspec.DecodeError, ValueError, RecursionError):
        raise Refusal("OpenRouter's answer cannot be read.") from None
    return reply.data
