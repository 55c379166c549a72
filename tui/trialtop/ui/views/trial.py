"""The trial screen's header and its texts."""

import time

from trialtop.core import units
from trialtop.core.trial import Trial, TrialDetail
from trialtop.ui.lines import Line, joined, wrap
from trialtop.ui.views.trials import cost, verdict_lines

TABS = ("Steps", "Instruction", "Verifier", "Exception", "Log")


def header_lines(trial: Trial, detail: TrialDetail, width: int) -> list[Line]:
    usage, arm = trial.usage, trial.arm
    names = [(trial.name or trial.task, "title"), (trial.harness or arm.agent, ""), (arm.model or "", "")]
    figures = [
        "" if trial.steps is None else units.plural(trial.steps, "step"),
        f"{units.tokens(usage.input)} in",
        f"{units.tokens(usage.output)} out",
        f"cost {cost(usage)}",
        "said it was done" if trial.claimed_done else "",
        *(f"{key} {value:.3g}" for key, value in detail.rewards[:8] if len(detail.rewards) > 1),
    ]
    phases = ", ".join(f"{phase} {units.duration(seconds)}" for phase, seconds in detail.phases)
    timing = units.duration(trial.seconds(time.time())) + (f": {phases}" if phases else "")
    return [
        joined(names),
        *verdict_lines(trial, width)[:7],
        *wrap(" · ".join(filter(None, figures)), width, "muted"),
        *wrap(f"time {timing}", width, "muted"),
    ]


def tab_line(chosen: str) -> Line:
    return [(f" {tab} ", "title selected" if tab == chosen else "muted") for tab in TABS]


def text_lines(tab: str, detail: TrialDetail, width: int) -> list[Line]:
    if tab == "Instruction":
        return wrap(detail.instruction, width) if detail.instruction else _none("Its files hold no instruction.", width)
    if tab == "Verifier":
        failing = [
            line
            for name, message in detail.failing_tests
            for line in (*wrap(name, width, "failed", "✗ "), *wrap(message, width, "", "  "))
        ]
        output = wrap(detail.verifier_output, width, "muted" if failing else "") if detail.verifier_output else []
        return failing + output or _none("The verifier wrote nothing.", width)
    text = detail.exception if tab == "Exception" else detail.log
    return wrap(text, width) if text else _none(f"There is no {tab.lower()}.", width)


def _none(text: str, width: int) -> list[Line]:
    return wrap(text, width, "muted")
