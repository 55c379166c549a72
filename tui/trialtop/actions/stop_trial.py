"""Stops one running trial, while the others go on."""

import time
from pathlib import Path

from msgspec.structs import replace

from trialtop.actions.control import live_launch
from trialtop.actions.plan import Outcome, Plan
from trialtop.core.errors import Refusal
from trialtop.core.settings import Scoring
from trialtop.core.settings_file import nearest
from trialtop.core.trial import State
from trialtop.jobs.job import read_job
from trialtop.jobs.journal import Journal
from trialtop.jobs.liveness import liveness
from trialtop.jobs.store import amend


class StopPlan(Plan[Outcome], frozen=True, kw_only=True):
    folder: Path

    def wait(self) -> Outcome:
        while not (self.folder / "result.json").exists() and liveness(self.folder.parent).state.live:
            time.sleep(0.2)
        return Outcome(f"Stopped {self.folder.name}.")


def plan_stop_trial(path: Path, name: str) -> StopPlan:
    """`name` is a running trial's, or that of a task of which one trial runs."""
    live_launch(path, "Stopping one trial")
    folder, agent_started = _running_trial(path, name)
    when = "This one" if agent_started else "If its agent has begun by then, this one"
    return StopPlan(
        title=f"Stop {folder}?",
        text=f"The other trials go on. {when} counts as failed, so that stopping the hopeless ones cannot raise the "
        "score.",
        yes="stop it",
        apply=lambda: _stop(path, folder),
        folder=path / folder,
    )


def _stop(path: Path, name: str) -> Outcome:
    launch = live_launch(path, "Stopping one trial")
    _running_trial(path, name)  # it may have ended while the question was open
    amend(launch.folder, lambda control: replace(control, stop=(*control.stop, name)))
    Journal(path).event("stopped", f"Stopping {name}.")
    return Outcome()


def _running_trial(path: Path, name: str) -> tuple[str, bool]:
    """Its folder's name, and whether its agent has begun."""
    trials = read_job(path, Scoring(), steps=False).trials
    running = {trial.name: trial for trial in trials if trial.name and trial.state is State.RUNNING}
    named = [trial for trial in trials if name in (trial.name, trial.task, trial.task.rpartition("/")[2])]
    found = [trial.name for trial in named if trial.name and trial.name in running]
    if len(found) > 1:
        raise Refusal(f"Several trials of {name} are running. Name one: {', '.join(found)}.")
    if found:
        return found[0], bool(running[found[0]].agent_started)
    if named:
        raise Refusal(f"{name} is {named[0].state}, and only a running trial can be stopped.")
    raise Refusal(f"{path.name} has no trial {name}.{nearest(name, list(running))}")
