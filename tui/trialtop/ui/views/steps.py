"""One step of an agent."""

import re

from trialtop.core import units
from trialtop.core.step import Step
from trialtop.ui.lines import Line, joined, wrap

_BLANK_LINES = re.compile(r"\n\n+")
_FOLDED_MESSAGE, _FOLDED_COMMAND, _FOLDED_OUTPUT, _FOLDED_REASONING = 6, 4, 6, 2


def step_lines(step: Step, previous: Step | None, width: int, *, folded: bool) -> list[Line]:
    def block(text: str, role: str, label: str, rows: int) -> list[Line]:
        text = _BLANK_LINES.sub("\n", text.strip("\n")) if folded else text.strip("\n")
        if not text.strip():
            return []
        lines = wrap(text[: (rows + 2) * width] if folded else text, width, role, label)
        if not folded or len(lines) <= rows + 1:
            return lines
        more = text.count("\n") + 1 - rows
        rest = units.plural(more, "more line") if more > 1 else f"{len(text):,} characters in all"
        return [*lines[:rows], [(f"  … {rest}", "muted")]]

    if step.source == "log":
        return wrap("\n".join(filter(None, (step.message, step.output))), width)
    lines = [_heading(step, previous)]
    lines += block(step.reasoning, "muted", "~ ", _FOLDED_REASONING)
    lines += block(step.message, "", "  ", _FOLDED_MESSAGE if step.source == "agent" else _FOLDED_REASONING)
    for command in step.commands:
        lines += block(command, "command", "$ ", _FOLDED_COMMAND)
    return [*lines, *block(step.output, "muted", "  ", _FOLDED_OUTPUT), []]


def step_text(step: Step) -> str:
    return "\n".join((step.reasoning, step.message, *step.commands, step.output))


def _heading(step: Step, previous: Step | None) -> Line:
    name = {"user": "prompt", "system": "system"}.get(step.source) or f"step {step.number or ''}".strip()
    usage = step.usage
    took = step.at - previous.at if step.at and previous and previous.at else None
    return joined(
        [
            (name, "heading"),
            (step.part, "strong"),
            ("says done" if step.claims_done else "", "warning"),
            ("" if usage.input is None else f"{units.tokens(usage.input)} in", "muted"),
            ("" if usage.output is None else f"{units.tokens(usage.output)} out", "muted"),
            ("" if took is None else units.duration(took), "muted"),
            ("" if usage.cost is None else units.money(usage.cost), "muted"),
        ]
    )
