"""A trajectory's tokens and cost. Whatever ATIF says, many agents leave the cache out of their input count."""

from typing import Any

from trialtop.agents.atif_schema import Metrics, Totals
from trialtop.core.usage import NO_USAGE, CostBasis, Usage, count, sum_known, usage_of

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
    left_out = _left_out([each for each in replies if each])
    return [_sum([metrics], *left_out) if metrics else NO_USAGE for metrics in replies]


def summed(replies: list[Metrics | None]) -> Usage:
    """The total of `usages`, without making one for each reply."""
    known = [each for each in replies if each]
    return _sum(known, *_left_out(known))


def _left_out(replies: list[Metrics]) -> tuple[bool, bool]:
    """Cache reads, and cache writes. An agent counts all its calls one way, so one that shows the way decides."""
    reads = writes = False
    for each in replies:
        if (sent := each.prompt_tokens) is not None:
            read, written = each.cached_tokens or 0, _first(each.extra, _WRITE_KEYS) or 0
            whole = _first(each.extra, ("total_tokens",))
            reads |= read > sent or (read > 0 and whole == sent + read + written + (each.completion_tokens or 0))
            writes |= read + written > sent
    return reads, reads or writes


def _sum(replies: list[Metrics], add_reads: bool, add_writes: bool) -> Usage:
    extras = [each.extra for each in replies if each.extra]
    sent = sum_known([each.prompt_tokens for each in replies])
    read = sum_known([each.cached_tokens for each in replies])
    written = sum_known([_first(extra, _WRITE_KEYS) for extra in extras])
    if sent is not None:
        sent += add_reads * (read or 0) + add_writes * (written or 0)
    # A model that is not on the agent's price list costs 0.
    costs = [each.cost_usd or None for each in replies]
    basis = CostBasis.FLOOR if None in costs else CostBasis.ESTIMATE
    output = sum_known([each.completion_tokens for each in replies])
    return usage_of(sent, read, output, sum_known(map(_reasoning, extras)), sum_known(costs), basis, written)


def stated(totals: Totals) -> Usage:
    tokens = totals.total_prompt_tokens, totals.total_cached_tokens, totals.total_completion_tokens
    cost, written = totals.total_cost_usd or None, _first(totals.extra, _WRITE_KEYS)
    return usage_of(*tokens, _reasoning(totals.extra), cost, CostBasis.ESTIMATE, written)


def _first(extra: dict[str, Any] | None, keys: tuple[str, ...]) -> int | None:
    return next((count(extra[key]) for key in keys if key in extra), None) if extra else None


def _reasoning(extra: dict[str, Any] | None) -> int | None:
    details = extra and (extra.get("output_tokens_details") or extra.get("completion_tokens_details"))
    if isinstance(details, dict):
        return count(details.get("thinking_tokens", details.get("reasoning_tokens")))
    return _first(extra, _REASONING_KEYS)
