"""Claude Code's stream of JSON events."""

from itertools import islice
from typing import Any

from msgspec.structs import replace

from trialtop.agents.profile import Log, Maker, Profile, TellsCost
from trialtop.agents.replies import ApiUsage, Message, take_message
from trialtop.agents.transcript import Stream, content_text
from trialtop.core.files import moment
from trialtop.core.usage import CostBasis, amount
from trialtop.harbor.schema import Shape

_LOOK_BACK = 500  # steps between a call and its result: those of a subagent


class Event(Shape):
    type: str = ""
    subtype: str = ""
    timestamp: str | None = None
    message: Message | None = None
    parent_tool_use_id: str | None = None
    is_error: bool = False
    result: str | None = None
    usage: ApiUsage | None = None
    total_cost_usd: float | None = None
    error: Any = None
    error_status: int | None = None


class ClaudeCode(Stream):
    shape = Event

    def take(self, event: Event) -> None:
        part = "subagent" if event.parent_tool_use_id else ""
        if event.type == "assistant" and event.message:
            # One message spans several lines, each with its usage so far.
            key = event.message.id or ("line", self.total)
            self.turn(key, moment(event.timestamp), part)
            take_message(self, key, event.message)
        elif event.type == "user" and event.message:
            recent = islice(reversed(self.steps.items()), _LOOK_BACK)
            caller = next((key for key, step in recent if step.commands and step.part == part), 0)
            for block in event.message.blocks:
                self.extend(caller, output=content_text(block.content))
        elif event.subtype == "api_retry":
            self.fail(f"API Error: {event.error_status or ''} {event.error if isinstance(event.error, str) else ''}")
        elif event.type == "result":
            usage = (event.usage or ApiUsage()).usage()
            self.reported = replace(usage, cost=amount(event.total_cost_usd), basis=CostBasis.ESTIMATE)
            self.error = ""
            if event.is_error and event.result:
                self.fail(event.result)


PROFILE = Profile(
    names=("claude-code",),
    needs_tool_calls=True,
    maker=Maker(("anthropic", "bedrock", "amazon-bedrock", "vertex_ai"), "ANTHROPIC_BASE_URL"),
    tells_cost=TellsCost.AT_END,
    live_log=Log("claude-code.txt", ClaudeCode),
    error_words=(("output-limit", "output token maximum"), ("bad-key", "not logged in")),
)
