"""Ends a launch without losing paid work: agents at work are cut off, and those that have finished are graded."""

from collections import Counter

from trialtop.analysis.holds import Hold
from trialtop.core.trial import Phase, State, Trial
from trialtop.jobs.launch_files import Status
from trialtop.launch.guards.shape import Ruling, View

GATE_SECONDS = 5.0  # a gate that has not stopped a trial by then cannot hear its orders
NEXT_LOOK = 0.25


def has_finished(trial: Trial) -> bool:
    """Its agent has ended, or has given its last reply."""
    return trial.phase is Phase.VERIFIER or trial.last_reply


class WindDown:
    def __init__(self, status: Status) -> None:
        self.reason = status.winding_down  # once a trial has been cut off there is no way back
        self._cut: dict[str, float] = {}  # since when
        self._costs: dict[str, float | None] = {}
        self._rises = Counter[str]()

    def rule(self, view: View, reason: str) -> Ruling:
        running = {
            trial.folder: trial
            for job in view.jobs
            for trial in job.trials
            if trial.folder and trial.state is State.RUNNING
        }
        working = [name for name, trial in running.items() if self._spends_on(name, trial)]
        gated = all(run.gated for run in view.runs)
        if not running or not gated or (len(working) == len(running) and not self.reason):
            return Ruling(cancel=reason)
        for name in working:
            self.reason = reason
            self._cut.setdefault(name, view.now)
        unheard = any(
            running[name].phase is Phase.AGENT and view.now - self._cut[name] > GATE_SECONDS for name in working
        )
        return Ruling(
            Hold("cost", f"{reason}: finished work is being graded"),
            cancel=reason if unheard else "",
            stop=dict.fromkeys(working, "cut-off"),
            next_look=NEXT_LOOK,
        )

    def _spends_on(self, name: str, trial: Trial) -> bool:
        """A finished agent's last call, and Harbor's sum, come late. But one that has timed out can just go on."""
        if self._costs.setdefault(name, trial.usage.cost) != trial.usage.cost:
            self._costs[name] = trial.usage.cost
            self._rises[name] += 1
        late_figures = 2 if trial.phase is Phase.VERIFIER else 1
        return not has_finished(trial) or self._rises[name] > late_figures
