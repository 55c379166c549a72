"""A trajectory's tokens and cost. Whatever ATIF says, many agents leave the cache out of their input count."""

from typing import Any

from trialtop.agents.atif_schema import Metrics, Totals
from trialtop.core.usage import NO_USAGE, CostBasis, Usage, count, usage_of

_REASONING_KEYS = ("total_reasoning_tokens", "reasoning_tokens", "reasoning_output_tokens", "thoughts_tokens")
_WRITE_KEYS = (
    "cache_creation_input_tokens",
    "cache_write_tokens",
    "cache_write_input_tokens",
    "cache_creation_tokens",
    "input_cache_creation",
    "total_cache_creation_input_tokens",
    "total_cache_write_input_tokens",
)


def usages(replies: list[Metrics | None]) -> list[Usage]:
    """An agent counts all of its calls one way, so one call that gives the way away decides for all."""
    known = [each for each in replies if each and each.prompt_tokens is not None]
    without_reads = any(map(_leaves_out_reads, known))
    without_writes = without_reads or any(_reads(each) + _writes(each) > (each.prompt_tokens or 0) for each in known)

    def usage(metrics: Metrics) -> Usage:
        sent = metrics.prompt_tokens
        if sent is not None:
            sent += without_reads * _reads(metrics) + without_writes * _writes(metrics)
        return _usage(sent, metrics.cached_tokens, metrics.completion_tokens, metrics.cost_usd, metrics.extra)

    return [usage(metrics) if metrics else NO_USAGE for metrics in replies]


def stated(totals: Totals) -> Usage:
    tokens = totals.total_prompt_tokens, totals.total_cached_tokens, totals.total_completion_tokens
    return _usage(*tokens, totals.total_cost_usd, totals.extra)


def _usage(sent: object, cached: object, output: object, cost: object, extra: dict[str, Any] | None) -> Usage:
    # A model that is not on the agent's price list costs 0.
    written = _first(extra, _WRITE_KEYS)
    return usage_of(sent, cached, output, _reasoning(extra), cost or None, CostBasis.ESTIMATE, written)


def _leaves_out_reads(metrics: Metrics) -> bool:
    sent, reads = metrics.prompt_tokens or 0, _reads(metrics)
    apart = sent + reads + _writes(metrics) + (metrics.completion_tokens or 0)
    return reads > sent or (reads > 0 and _first(metrics.extra, ("total_tokens",)) == apart)


def _reads(metrics: Metrics) -> float:
    return metrics.cached_tokens or 0


def _writes(metrics: Metrics) -> int:
    return _first(metrics.extra, _WRITE_KEYS) or 0


def _first(extra: dict[str, Any] | None, keys: tuple[str, ...]) -> int | None:
    return next((count(extra[key]) for key in keys if key in extra), None) if extra else None


def _reasoning(extra: dict[str, Any] | None) -> int | None:
    details = extra and (extra.get("output_tokens_details") or extra.get("completion_tokens_details"))
    if isinstance(details, dict):
        return count(details.get("thinking_tokens", details.get("reasoning_tokens")))
    return _first(extra, _REASONING_KEYS)
