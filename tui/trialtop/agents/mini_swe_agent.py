"""mini-swe-agent's own trajectory. Unlike Harbor's copy, it has what OpenRouter really charged."""

import re
from collections.abc import Callable
from typing import Any

from msgspec import field
from msgspec.structs import replace

from trialtop.agents.profile import Log, Profile, TellsCost, printed_retries
from trialtop.agents.replies import ApiUsage
from trialtop.agents.transcript import Document, Transcript, Wanted, clip, content_text, join, newest
from trialtop.analysis.facts import Retries
from trialtop.core.files import decode, plausible_time
from trialtop.core.step import Step
from trialtop.core.usage import NO_USAGE, CostBasis, Usage, amount, total_usage
from trialtop.harbor.schema import Shape

SUBMIT = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
_CALL_FAILED = re.compile(r"^(?!Submitted)\w+ .{0,40}litellm\.|^(?:OpenRouter|API|RateLimit|Authentication)\w*Error")
_RETRYING = re.compile(r"Retrying \S+ in [\d.]+ seconds as it raised(?:(?!Retrying)[\s\S]){0,400}")


class Action(Shape):
    command: str = ""


class Response(Shape):
    usage: ApiUsage | None = None


class Extra(Shape):
    actions: list[Action] = []
    response: Response | str | None = None
    cost: float | None = None  # from LiteLLM's price list; 0 for a model that is not on it
    timestamp: float | None = None
    raw_output: str | None = None


class Message(Shape):
    role: str = ""
    content: Any = None
    reasoning_content: str | None = None
    extra: Extra = field(default_factory=Extra)


class Info(Shape):
    exit_status: str | None = None


class Trajectory(Shape):
    messages: list[Message]
    info: Info = field(default_factory=Info)


def parse(data: bytes, wanted: Wanted, beside: Callable[[str], bytes | None]) -> Transcript:
    trajectory = decode(data, Trajectory)
    status = trajectory.info.exit_status or ""
    steps: list[Step] = []
    turns, error = 0, ""
    for message in trajectory.messages:
        text, extra = content_text(message.content), message.extra
        at = plausible_time(extra.timestamp)
        if message.role == "assistant":
            turns += 1
            commands = tuple(clip(action.command) for action in extra.actions)
            done = any(SUBMIT in command for command in commands)
            reasoning = clip(message.reasoning_content or "")
            steps.append(Step(turns, "agent", at, reasoning, text, commands, "", _usage(extra), done))
        elif message.role == "exit":
            steps.append(Step(None, "system", at, message=join(status, text if text != status else "")))
            error = f"{status}: {text}" if _CALL_FAILED.search(f"{status} {text}") else ""
        elif steps and steps[-1].number:
            output = text if extra.raw_output is None else extra.raw_output
            # A reply that could not be parsed is charged on the complaint about it.
            usage = total_usage((steps[-1].usage, _usage(extra))) if extra.response else steps[-1].usage
            steps[-1] = replace(steps[-1], output=join(steps[-1].output, output), usage=usage)
        else:
            steps.append(
                Step(None, "user" if message.role == "user" else "system", at, message=text, usage=_usage(extra))
            )
    usage = total_usage(step.usage for step in steps)
    return Transcript(newest(steps, wanted.keep), len(steps), turns, usage, status == "Submitted", error)


def _usage(extra: Extra) -> Usage:
    usage = extra.response.usage.usage() if isinstance(extra.response, Response) and extra.response.usage else NO_USAGE
    if usage.cost is None and extra.cost:
        return replace(usage, cost=amount(extra.cost), basis=CostBasis.ESTIMATE)
    return usage


def _retries(printed: str, file: str) -> Retries | None:
    """It announces each step, so what follows the last announcement is newer than any reply."""
    return printed_retries(_RETRYING.findall(printed.rpartition("mini-swe-agent (step")[2]), file)


_FORMAT = Document(parse, b'{"messages":[', rb'(?<=\n    )\{\n|\{"role"')
PROFILE = Profile(
    names=("mini-swe-agent",),
    needs_model=True,
    needs_tool_calls=True,
    through_litellm=True,
    needs_base_passed=True,
    tells_cost=TellsCost.EACH_CALL,
    live_log=Log("mini-swe-agent.trajectory.json", _FORMAT, has_charges=True),
    around_instruction=("Please solve this issue: ", "\n\nYou can execute bash commands"),
    retries=_retries,
)
