"""ATIF, Harbor's trajectory format. terminus-2 rewrites it at each step; other agents get theirs when they end."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from msgspec import Raw, field

from trialtop.agents import terminus
from trialtop.agents.transcript import Document, Transcript, Wanted, command_text, content_text, join, newest
from trialtop.core.files import Unreadable, decode, moment
from trialtop.core.step import Step
from trialtop.core.usage import NO_USAGE, Usage, count, fuller_usage, sum_known, usage_of
from trialtop.harbor.schema import Shape

# Text stays `Raw` until its step is shown, so that counting 10,000 trajectories decodes none of it.
_NULL = Raw(b"null")
_REASONING_KEYS = ("total_reasoning_tokens", "reasoning_tokens", "reasoning_output_tokens", "thoughts_tokens")
_MAX_DEPTH = 8


class ToolCall(Shape):
    function_name: str = ""
    arguments: Raw = _NULL


class Reference(Shape):
    trajectory_id: str | None = None
    session_id: str | None = None
    trajectory_path: str | None = None


class Result(Shape):
    content: Raw = _NULL
    subagent_trajectory_ref: list[Reference] | None = None


class Observation(Shape):
    results: list[Result] = []


class Metrics(Shape):
    prompt_tokens: float | None = None
    cached_tokens: float | None = None
    completion_tokens: float | None = None
    cost_usd: float | None = None
    extra: dict[str, Any] | None = None


class Totals(Shape):
    total_prompt_tokens: float | None = None
    total_cached_tokens: float | None = None
    total_completion_tokens: float | None = None
    total_cost_usd: float | None = None
    extra: dict[str, Any] | None = None


class Entry(Shape):
    source: str = "agent"
    timestamp: str | None = None
    message: Raw = _NULL
    reasoning_content: Raw = _NULL
    tool_calls: list[ToolCall] | None = None
    observation: Observation | None = None
    metrics: Metrics | None = None
    is_copied_context: bool | None = None


class Author(Shape):
    name: str = ""


class Trajectory(Shape):
    steps: list[Entry]
    agent: Author = field(default_factory=Author)
    trajectory_id: str | None = None
    session_id: str | None = None
    final_metrics: Totals | None = None
    continued_trajectory_ref: str | None = None
    subagent_trajectories: "list[Trajectory] | None" = None


def parse(data: bytes, wanted: Wanted, beside: Callable[[str], bytes | None]) -> Transcript:
    chain = [decode(data, Trajectory)]
    while (name := chain[-1].continued_trajectory_ref) and (more := beside(name)):
        chain.append(decode(more, Trajectory))
    own = [entry for part in chain for entry in part.steps if entry.source == "agent" and not entry.is_copied_context]
    usage = _sum([entry.metrics for entry in own if entry.metrics])
    # The agent's totals also hold summaries, subagents and a last step that was cut short.
    if final := chain[-1].final_metrics:
        tokens = final.total_prompt_tokens, final.total_cached_tokens, final.total_completion_tokens
        usage = fuller_usage(usage_of(*tokens, _reasoning(final.extra), final.total_cost_usd), usage)

    claimed: bool | None = bool(own) and _claims(own[-1], wanted)
    if not claimed and not terminus.is_variant(chain[0].agent.name):
        claimed = None  # we cannot tell that this agent has a done tool at all
    rows, number = [], 0
    for trajectory in chain if wanted.keep else ():
        for entry, part in _with_subagents(trajectory, "", beside, 0):
            counted = entry.source == "agent" and not part
            number += counted
            rows.append((entry, number if counted else None, part))
    steps = [_step(*row, wanted) for row in newest(rows, wanted.keep)]
    return Transcript(steps, len(rows), len(own), usage, claimed)


def _with_subagents(
    trajectory: Trajectory, part: str, beside: Callable[[str], bytes | None], depth: int
) -> Iterator[tuple[Entry, str]]:
    """Each subagent's steps follow the step that called it."""
    embedded = trajectory.subagent_trajectories or []
    waiting = {child.trajectory_id or child.session_id or str(index): child for index, child in enumerate(embedded)}

    def steps_of(child: Trajectory | None) -> Iterator[tuple[Entry, str]]:
        if child and depth < _MAX_DEPTH:
            yield from _with_subagents(child, child.agent.name or "subagent", beside, depth + 1)

    for entry in trajectory.steps:
        if entry.is_copied_context:
            continue
        yield entry, part
        for result in entry.observation.results if entry.observation else ():
            for reference in result.subagent_trajectory_ref or ():
                child = waiting.pop(reference.trajectory_id or reference.session_id or "", None)
                with suppress(Unreadable):
                    if not child and reference.trajectory_path and (data := beside(reference.trajectory_path)):
                        child = decode(data, Trajectory)
                yield from steps_of(child)
    for child in waiting.values():
        yield from steps_of(child)


def _step(entry: Entry, number: int | None, part: str, wanted: Wanted) -> Step:
    results = entry.observation.results if entry.observation else []
    return Step(
        number,
        "agent" if entry.source == "agent" else "user" if entry.source == "user" else "system",
        moment(entry.timestamp),
        content_text(_value(entry.reasoning_content)),
        content_text(_value(entry.message)),
        tuple(command_text(call.function_name, _value(call.arguments)) for call in entry.tool_calls or ()),
        terminus.without_heading(join(*(content_text(_value(result.content)) for result in results))),
        _sum([entry.metrics]) if entry.metrics else NO_USAGE,
        _claims(entry, wanted),
        part,
    )


def _value(raw: Raw) -> object:
    try:
        return decode(raw, object)
    except Unreadable as error:
        return f"[{error}]"


def _claims(entry: Entry, wanted: Wanted) -> bool:
    return any(call.function_name in wanted.done_tools for call in entry.tool_calls or ())


def _sum(metrics: list[Metrics]) -> Usage:
    return usage_of(
        sum_known([each.prompt_tokens for each in metrics]),
        sum_known([each.cached_tokens for each in metrics]),
        sum_known([each.completion_tokens for each in metrics]),
        sum_known([_reasoning(each.extra) for each in metrics if each.extra]),
        sum_known([each.cost_usd for each in metrics]),
    )


def _reasoning(extra: dict[str, Any] | None) -> int | None:
    if not extra:
        return None
    details = extra.get("output_tokens_details") or extra.get("completion_tokens_details")
    if isinstance(details, dict):
        return count(details.get("thinking_tokens", details.get("reasoning_tokens")))
    return next((count(extra[key]) for key in _REASONING_KEYS if key in extra), None)


ATIF = Document(parse, b'{"steps":[', rb'\{\s*"step_id"')
