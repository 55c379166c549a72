"""Trials as rows: their columns, their orders, and what is said of one."""

import time
from collections.abc import Callable, Collection
from itertools import compress
from typing import Any

from trialtop.analysis.flags import trial_flag
from trialtop.core import units
from trialtop.core.trial import GLYPHS, Arm, Phase, State, Trial
from trialtop.core.usage import CostBasis, Usage
from trialtop.ui.columns import Column
from trialtop.ui.lines import Line, Span, wrap

_BY_URGENCY = [State.RUNNING, State.ERRORED, State.LOST, State.FAILED, State.PASSED, State.CANCELLED, State.PENDING]
_RANK = {state: rank for rank, state in enumerate(_BY_URGENCY)}
_DOING = {Phase.ENVIRONMENT: "starting", Phase.AGENT_SETUP: "agent setup", Phase.VERIFIER: "verifying"}
_BASIS_SIGN = {CostBasis.CHARGED: "", CostBasis.ESTIMATE: "~", CostBasis.FLOOR: "≥"}

ORDERS: dict[str, Callable[[Trial], Any]] = {
    "state": lambda trial: _RANK[trial.state],
    "task": lambda trial: trial.task,
    "time": lambda trial: -(trial.seconds(time.time()) or -1),
    "steps": lambda trial: -(trial.steps or -1),
    "tokens": lambda trial: -(trial.usage.tokens or -1),
    "cost": lambda trial: -(trial.usage.cost or -1),
    "reward": lambda trial: (trial.reward is None, -(trial.reward or 0)),
    "start": lambda trial: (trial.started is None, trial.started),
}


def trial_columns(arms: Collection[Arm]) -> list[Column[Trial]]:
    def figure(title: str, width: int, text: Callable[[Trial], str], drop: int) -> Column[Trial]:
        return Column(title, width, lambda t: ("" if t.state is State.PENDING else text(t), ""), True, drop=drop)

    names = arm_names(arms)
    widest = min(20, max(map(len, names.values()), default=0))
    arm_column = Column[Trial]("arm", min(widest, 9), lambda trial: (names[trial.arm], ""), grows_to=widest)
    return [
        Column("", 1, lambda trial: (GLYPHS[trial.state], trial.state)),
        Column("task", 18, lambda trial: (short_task(trial), ""), grows_to=40),
        *([arm_column] if len(arms) > 1 else []),
        Column("state", 12, standing, grows_to=17),
        figure("steps", 5, lambda trial: units.UNKNOWN if trial.steps is None else str(trial.steps), 2),
        figure("time", 6, lambda trial: units.duration(trial.seconds(time.time())), int(len(arms) > 1)),
        figure("tokens", 6, lambda trial: units.tokens(trial.usage.tokens), 4),
        figure("cost", 8, lambda trial: cost(trial.usage), 3),
        figure("reward", 6, lambda trial: "" if trial.reward is None else f"{trial.reward:.3g}", 5),
    ]


def trial_key(trial: Trial) -> tuple[str, str]:
    return trial.arm.job, trial.id or trial.task


def short_task(trial: Trial) -> str:
    return trial.task.rpartition("/")[2]


def arm_names(arms: Collection[Arm]) -> dict[Arm, str]:
    """Each arm by what sets it apart."""
    parts = {arm: (arm.pin, arm.agent, arm.model, arm.dataset) for arm in arms}
    differs = [len(set(column)) > 1 for column in zip(*parts.values(), strict=True)]
    return {
        arm: arm.pin or " ".join(part.rpartition("/")[2] for part in compress(own, differs) if part)
        for arm, own in parts.items()
    }


def trial_words(trial: Trial) -> str:
    cause = trial.diagnosis.cause if trial.diagnosis else ""
    return f"{trial.task} {trial.name or ''} {trial.state} {standing(trial)[0]} {cause} {trial.arm.pin or ''}"


def cost(usage: Usage) -> str:
    return units.UNKNOWN if usage.cost is None else _BASIS_SIGN[usage.basis] + units.money(usage.cost)


def standing(trial: Trial) -> Span:
    if trial.state is State.RUNNING:
        flag = trial_flag(trial, time.time())
        return (
            (flag, "warning") if flag else (_DOING.get(trial.phase, "agent") if trial.phase else "running", "running")
        )
    if trial.diagnosis:
        return trial.diagnosis.label, trial.state
    return "unreadable" if trial.unreadable else "held" if trial.held else trial.state, trial.state


def verdict_lines(trial: Trial, width: int) -> list[Line]:
    """How a trial stands: what it waits for, or how it ended and why."""
    if trial.state is State.RUNNING:
        text, role = standing(trial)
        since = max(trial.last_output or 0, trial.phase_started or 0) or trial.started
        doing = "waiting for the next step" if text == "agent" else text
        return [
            [(f"{GLYPHS[trial.state]} {doing}", role), (f" · {units.duration(since and time.time() - since)}", "muted")]
        ]
    headline = f"{GLYPHS[trial.state]} {trial.state}"
    if trial.diagnosis:
        headline += f" · {trial.diagnosis.cause}: {trial.diagnosis.label}"
    elif trial.held:
        headline += " · held before its start"
    lines = wrap(headline + ("" if trial.reward is None else f" · reward {trial.reward:.3g}"), width, trial.state)
    if trial.diagnosis:
        lines += wrap(f"{trial.diagnosis.evidence} ({trial.diagnosis.file})", width, "", "  ")
        lines += wrap(trial.diagnosis.advice, width, "strong", "→ ") if trial.diagnosis.advice else []
    return lines + (wrap(f"Unreadable: {trial.unreadable}", width, "warning", "  ") if trial.unreadable else [])
