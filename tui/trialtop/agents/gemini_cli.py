"""Gemini CLI's session file, which is copied out when it ends. Until then there is only its plain text."""

import re
from typing import Any

from msgspec.structs import replace

from trialtop.agents.plain import Plain
from trialtop.agents.profile import Log, Maker, Profile, TellsCost, printed_retries
from trialtop.agents.transcript import Stream, command_text, content_text, join
from trialtop.analysis.facts import Retries
from trialtop.core.files import moment
from trialtop.core.step import Step
from trialtop.core.usage import NO_USAGE, usage_of
from trialtop.harbor.schema import Shape


class Thought(Shape):
    description: str = ""


class Tokens(Shape):
    input: float | None = None
    cached: float | None = None
    output: float = 0  # without the thoughts
    thoughts: float = 0


class ToolCall(Shape, rename="camel"):
    name: str = ""
    args: Any = None
    result_display: Any = None


class Event(Shape, rename="camel"):
    id: str = ""
    type: str = ""
    timestamp: str | None = None
    content: Any = None
    thoughts: list[Thought] = []
    tokens: Tokens | None = None
    tool_calls: list[ToolCall] = []


class GeminiCli(Stream):
    shape = Event

    def take(self, event: Event) -> None:
        if event.type == "user":
            self.add(Step(None, "user", moment(event.timestamp), message=content_text(event.content)))
        elif event.type == "gemini":
            # A message is written again, whole, when its tools have run.
            used = event.tokens
            self.steps[event.id] = replace(
                self.turn(event.id, moment(event.timestamp)),
                reasoning=join(*(thought.description for thought in event.thoughts)),
                message=content_text(event.content),
                commands=tuple(command_text(call.name, call.args) for call in event.tool_calls),
                output=join(*(content_text(call.result_display) for call in event.tool_calls)),
                usage=usage_of(used.input, used.cached, used.output + used.thoughts, used.thoughts)
                if used
                else NO_USAGE,
            )


def _retries(printed: str, file: str) -> Retries | None:
    return printed_retries(re.findall(r"Attempt \d+ failed with status .*", printed), file)


PROFILE = Profile(
    names=("gemini-cli",),
    needs_model=True,
    maker=Maker(("gemini", "google", "vertex_ai"), "GOOGLE_GEMINI_BASE_URL", bridged=False),
    tells_cost=TellsCost.AT_END,
    live_log=Log("gemini-cli.txt", Plain),
    final_log=Log("gemini-cli.trajectory.jsonl", GeminiCli),
    retries=_retries,
)
