"""ATIF, Harbor's trajectory format. terminus-2 rewrites it at each step; other agents get theirs when they end."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from msgspec import Raw
from msgspec.structs import replace

from trialtop.agents import terminus
from trialtop.agents.atif_replies import grouped, is_failed_call, is_reply, metrics_of, says_nothing
from trialtop.agents.atif_schema import NO_EXTRA, NULL, Call, Entry, Extra, Trajectory
from trialtop.agents.atif_usage import stated, summed, usages
from trialtop.agents.texts import content_text, join
from trialtop.agents.tools import tool_call, with_result
from trialtop.agents.transcript import Document, Transcript, Wanted, newest, waited
from trialtop.core.files import Unreadable, decode, moment
from trialtop.core.step import Step, ToolCall
from trialtop.core.usage import NO_USAGE, Usage, amount, fuller_usage

_MAX_DEPTH = 8
_LONGEST_WAIT = 60.0  # seconds that terminus-2 waits after its keystrokes, whatever the model asks
_OPENHANDS_DONE = "finish"

type _Row = tuple[list[Entry], Usage, str]  # a step's entries, its usage and its subagent


def parse(data: bytes, wanted: Wanted, beside: Callable[[str], bytes | None]) -> Transcript:
    chain = [decode(data, Trajectory)]
    while (name := chain[-1].continued_trajectory_ref) and (more := beside(name)):
        chain.append(decode(more, Trajectory))
    parts = [(trajectory, grouped(trajectory.steps)) for trajectory in chain]
    groups = [group for _, groups in parts for group in groups]
    usage = summed([metrics_of(group) for group in groups])
    # The agent's totals also hold summaries, subagents and a last step that was cut short.
    if final := chain[-1].final_metrics:
        usage = fuller_usage(stated(final), usage)

    agent = chain[0].agent.name
    done_tools = (*wanted.done_tools, _OPENHANDS_DONE) if "openhands" in agent.lower() else wanted.done_tools
    own = [group for group in groups if group[0].source == "agent" and not group[0].facts.is_sidechain]
    replies = [group for group in own if is_reply(group)]
    claimed: bool | None = bool(replies) and _claims(replies[-1], done_tools)
    if not claimed and not terminus.is_variant(agent) and done_tools is wanted.done_tools:
        claimed = None  # we cannot tell that this agent has a done tool at all
    error = _message(own[-1]) if own and is_failed_call(own[-1][0]) else ""

    numbered, number = [], 0
    for trajectory, its_groups in parts if wanted.keep else ():
        for group, used, part in _with_subagents(trajectory, _rows(its_groups, "", wanted.deeds_only), beside, 0):
            counted = is_reply(group) and not part
            number += counted
            numbered.append((number if counted else None, group, used, part))
    if wanted.deeds_only:
        steps = [_deeds(*row, done_tools) for row in newest(numbered, wanted.keep)]
        return Transcript(steps, len(numbered), len(replies), usage, claimed, error)
    # One more than is kept, since a step's time is told from the one before it.
    shown = [(_step(*row, done_tools), row[1]) for row in newest(numbered, wanted.keep + 1)]
    steps = list(_timed(shown, terminus.is_variant(agent)))
    return Transcript(newest(steps, wanted.keep), len(numbered), len(replies), usage, claimed, error)


def _rows(groups: list[list[Entry]], part: str, no_usage: bool = False) -> list[_Row]:
    used = [NO_USAGE] * len(groups) if no_usage else usages([metrics_of(group) for group in groups])
    parts = (part or ("subagent" if group[0].facts.is_sidechain else "") for group in groups)
    return list(zip(groups, used, parts, strict=True))


def _with_subagents(
    trajectory: Trajectory, rows: list[_Row], beside: Callable[[str], bytes | None], depth: int
) -> Iterator[_Row]:
    """Each subagent's steps follow the step that called it."""
    embedded = trajectory.subagent_trajectories or []
    waiting = {child.trajectory_id or child.session_id or str(index): child for index, child in enumerate(embedded)}

    def rows_of(child: Trajectory | None) -> Iterator[_Row]:
        if child and depth < _MAX_DEPTH:
            its_rows = _rows(grouped(child.steps), child.agent.name or "subagent")
            yield from _with_subagents(child, its_rows, beside, depth + 1)

    for row in rows:
        yield row
        for result in (result for entry in row[0] for result in entry.results):
            for reference in result.subagent_trajectory_ref or ():
                child = waiting.pop(reference.trajectory_id or reference.session_id or "", None)
                with suppress(Unreadable):
                    if not child and reference.trajectory_path and (data := beside(reference.trajectory_path)):
                        child = decode(data, Trajectory)
                yield from rows_of(child)
    for child in waiting.values():
        yield from rows_of(child)


def _step(number: int | None, group: list[Entry], usage: Usage, part: str, done_tools: tuple[str, ...]) -> Step:
    first = group[0]
    calls, feedback = _calls(group)
    return Step(
        number,
        "user" if first.source == "user" else "agent" if is_reply(group) else "system",
        moment(first.timestamp),
        join(*(content_text(_value(entry.reasoning_content)) for entry in group)),
        _message(group) or ("The model call failed." if is_failed_call(first) else ""),
        calls,
        feedback,
        usage,
        _claims(group, done_tools),
        part,
    )


def _deeds(number: int | None, group: list[Entry], usage: Usage, part: str, done_tools: tuple[str, ...]) -> Step:
    if not group[0].tool_calls or _claims(group, done_tools):
        return _step(number, group, usage, part, done_tools)
    calls, feedback = _calls(group)
    return Step(number, calls=calls, feedback=feedback, part=part)


def _message(group: list[Entry]) -> str:
    spoken = (entry for entry in group if entry is group[0] or not entry.results or entry.tool_calls)
    return join(*(content_text(_value(entry.message)) for entry in spoken if not says_nothing(entry)))


def _calls(group: list[Entry]) -> tuple[tuple[ToolCall, ...], str]:
    """Each call with its own result, and the output that is no one call's."""
    calls = [_call(call) for entry in group for call in entry.tool_calls or ()]
    places = {call.id: place for place, call in enumerate(calls) if call.id}
    results = [(entry, result) for entry in group for result in entry.results]
    feedback = []
    for order, (entry, result) in enumerate(results):
        output = terminus.without_heading(content_text(_value(result.content)))
        in_order = order if len(results) == len(calls) else None
        place = places.get(result.source_call_id or str(entry.facts.tool_call_id), in_order)
        if place is None:
            feedback.append(output)
        else:
            facts = result.extra or (entry.facts if len(entry.results) == 1 else NO_EXTRA)
            calls[place] = _answered(calls[place], output, facts)
    return tuple(calls), join(*feedback)


def _call(call: Call) -> ToolCall:
    arguments = _value(call.arguments)
    typed = tool_call(call.function_name, arguments, call.tool_call_id or "")
    if isinstance(arguments, dict) and "keystrokes" in arguments and (wait := amount(arguments.get("duration"))):
        return replace(typed, seconds=min(wait, _LONGEST_WAIT))
    return typed


def _answered(call: ToolCall, output: str, facts: Extra) -> ToolCall:
    flag = facts.is_error if facts.tool_result_is_error is None else facts.tool_result_is_error
    failed = True if (facts.exec_status or facts.status) in ("error", "failed") else flag
    code = facts.exit_code if facts.exec_exit_code is None else facts.exec_exit_code
    took = amount(facts.duration_ms if facts.exec_duration_ms is None else facts.exec_duration_ms)
    seconds = call.seconds if took is None else took / 1000
    return with_result(call, output, failed if isinstance(failed, bool) else None, code, seconds)


def _timed(steps: list[tuple[Step, list[Entry]]], stamped_at_end: bool) -> Iterator[Step]:
    """The model had the time from the end of one step to the end of the next, less that step's commands."""
    ends: dict[str, float | None] = {}
    for step, group in steps:
        ran, end = step.command_seconds, step.at
        if group[-1].results and not group[-1].tool_calls:
            end = moment(group[-1].timestamp)
        elif not stamped_at_end:
            end = None if ran is None or step.at is None else step.at + ran
        start, ends[step.part] = ends.get(step.part), end
        replied = None if end is None or ran is None else end - ran
        yield replace(step, model_seconds=waited(start, replied)) if step.source == "agent" else step


def _value(raw: Raw) -> object:
    if raw is NULL:
        return None
    try:
        return decode(raw, object)
    except Unreadable as error:
        return f"[{error}]"


def _claims(group: list[Entry], done_tools: tuple[str, ...]) -> bool:
    return any(call.function_name in done_tools for entry in group for call in entry.tool_calls or ())


ATIF = Document(parse, b'{"steps":[', rb'\{\s*"step_id"')
