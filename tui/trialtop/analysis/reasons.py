"""The few words that say how a trial stands, and why it missed."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from trialtop.analysis.flags import trial_flag
from trialtop.core.trial import MISS_SIGNS, Phase, Sign, State, Trial

_MISSED = (State.FAILED, State.ERRORED, State.LOST)
_DOING = {Phase.ENVIRONMENT: "starting", Phase.AGENT_SETUP: "agent setup", Phase.VERIFIER: "verifying"}


def telling_sign(trial: Trial) -> Sign | None:
    """The sign that best explains a failure. An error is explained by its kind, whatever the agent did before it."""
    if trial.state is not State.FAILED or not trial.signs:
        return None
    signs = {sign.name: sign for sign in trial.signs}
    return next((signs[name] for name in MISS_SIGNS if name in signs), None)


def reason(trial: Trial) -> str:
    """Its most telling sign, else its kind's label, else its state."""
    if sign := telling_sign(trial):
        return sign.label
    return trial.diagnosis.label if trial.diagnosis else trial.state.value


def why_line(trial: Trial) -> str:
    """What bears its reason out. Of a near miss, the failed test says more than the tally."""
    sign = telling_sign(trial)
    return sign.text if sign and sign.name != "near-miss" else trial.why or ""


def tests_tally(trial: Trial) -> str:
    return "" if trial.tests_share is None else f"{trial.tests_passed}/{trial.tests_total}"


class ReasonCount(NamedTuple):
    state: State
    reason: str
    trials: list[Trial]


def reason_counts(trials: Iterable[Trial]) -> list[ReasonCount]:
    """Of the trials that missed. The failures come before those with no verdict, and the commonest first."""
    alike = defaultdict(list)
    for trial in trials:
        if trial.state in _MISSED:
            alike[trial.state, reason(trial)].append(trial)
    counts = (ReasonCount(*key, members) for key, members in alike.items())
    return sorted(counts, key=lambda each: (_MISSED.index(each.state), -len(each.trials), each.reason))


def standing(trial: Trial, now: float) -> str:
    """What a running trial is doing, or how any other stands."""
    if trial.state is State.RUNNING:
        return trial_flag(trial, now) or (_DOING.get(trial.phase, "agent") if trial.phase else "running")
    if trial.diagnosis:
        return trial.diagnosis.label
    return "unreadable" if trial.unreadable else "held" if trial.held else trial.state.value
