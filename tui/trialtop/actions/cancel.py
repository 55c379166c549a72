"""Cancels a job, whoever started it, and with it the rest of its grid."""

import contextlib
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from trialtop.actions.control import order
from trialtop.actions.plan import Outcome, Plan
from trialtop.core.errors import Refusal
from trialtop.core.job import Job, JobState
from trialtop.core.machine import Freed, Junk
from trialtop.core.settings import Scoring
from trialtop.harbor import process as harbor_process
from trialtop.harbor.plugin.pipe import CANCEL, notify
from trialtop.host.processes import ProcessId, alive
from trialtop.jobs.job import JobReader
from trialtop.jobs.liveness import harbor_of, liveness, look_again
from trialtop.jobs.state import latest_launch
from trialtop.jobs.store import locked_if_there
from trialtop.launch.leftovers import tidy_up
from trialtop.launch.signals import interrupt
from trialtop.sandboxes import sandboxes_for

KILL_SECONDS = 10.0
PATIENCE = 90.0  # Harbor can take a minute to stop its containers


class CancelPlan(Plan[Outcome], frozen=True, kw_only=True):
    path: Path
    jobs: tuple[Path, ...]
    gentle: bool = False  # applying it only asks Harbor to stop, and returns at once

    def wait(self, confirm: Callable[[Plan[Outcome]], object]) -> Outcome:
        """Sees a gentle cancel through. `confirm` is asked before a force is used, and raises to say no."""
        if not _await_end(self.jobs):
            forced = plan_cancel(self.path, force=True)
            confirm(replace(forced, text=f"Harbor has not stopped. {forced.text}"))
        return _stop_and_tidy(self.path, self.jobs)


def plan_cancel(path: Path, force: bool = False, resume_hint: str = "`trialtop resume`") -> CancelPlan:
    """`resume_hint` is the front end's own way to resume."""
    look_again()
    jobs = _launch_jobs(path)
    what = f"all {len(jobs)} jobs of this grid" if len(jobs) > 1 else path.name
    named = f"They are {', '.join(job.name for job in jobs)}. " if len(jobs) > 1 else ""

    def plan(title: str, text: str, yes: str, gentle: bool = False) -> CancelPlan:
        def apply() -> Outcome:
            return cancel(path) if gentle else _stop_and_tidy(path, jobs)

        return CancelPlan(title=title, text=named + text, yes=yes, apply=apply, path=path, jobs=jobs, gentle=gentle)

    if force:
        text = (
            "A forced stop kills Harbor, and removes its containers and networks. "
            "Trials that have no result yet will be lost; finished ones are kept."
        )
        return plan(f"Force {what} to stop?", text, "force it")
    if not _ended(jobs):
        text = (
            "Running trials stop and count as cancelled, which can take a minute. Finished trials are kept, "
            f"and {resume_hint} runs the rest later."
        )
        return plan(f"Cancel {what}?", text, "cancel it", gentle=True)
    job = _glance(path)
    if job.state is JobState.DEAD and _had_containers(job):
        text = "The job is dead, but an agent in one of its containers may still be spending. Logs are saved first."
        return plan(f"Remove any containers that {path.name} left?", text, "remove them")
    if liveness(path).state is not JobState.CANCELLED:
        raise _not_running(path, job.state)
    return plan("", "", "", gentle=True)  # what was wanted is already so


def cancel(path: Path) -> Outcome:
    """Returns at once."""
    if _interrupt(path) is not None:
        return Outcome()
    if liveness(path).state is not JobState.CANCELLED:
        raise _not_running(path, _glance(path).state)
    return Outcome(f"{path.name} is not running: it is cancelled.")


def force_stop(path: Path) -> Freed:
    """Kills Harbor, if it still runs, and removes the containers and networks that it leaves."""
    jobs = _launch_jobs(path)
    with contextlib.ExitStack() as locks:
        for job in jobs:
            locks.enter_context(locked_if_there(job))  # or the supervisor would race us for the same containers
        harbors = _interrupt(path) or []
        for harbor in harbors:
            harbor_process.kill(harbor)
        due = time.monotonic() + KILL_SECONDS
        while any(map(alive, harbors)):
            if time.monotonic() > due:
                raise Refusal(f"Harbor (PID {harbors[0].pid}) does not end even when killed. Its disk may be hung.")
            time.sleep(0.05)
        freed = [tidy_up(sandboxes_for(job.sandbox), job.path) for job in map(_glance, jobs) if _had_containers(job)]
    return Freed(
        tuple(item for each in freed for item in each.removed),
        tuple(item for each in freed for item in each.kept),
        sum(each.size for each in freed),
    )


def _launch_jobs(path: Path) -> tuple[Path, ...]:
    """The jobs that a cancel of this one stops."""
    launch = latest_launch(path)
    return launch.jobs if launch and launch.live else (path,)


def _stop_and_tidy(path: Path, jobs: Sequence[Path]) -> Outcome:
    freed = force_stop(path)
    if left := next((item for item in freed.kept if item.kind is Junk.CONTAINER), None):
        raise Refusal(
            f"An agent in a container may still be spending: {left.refused.rstrip('.')}. "
            "Put that right, then run `trialtop clean`."
        )
    _await_end(jobs)
    stopped = f"Stopped {', '.join(job.name for job in jobs)}." + (f" {freed.description}" if freed.removed else "")
    return Outcome("\n".join([stopped, *(f"Left: {item.name} ({item.refused})" for item in freed.kept)]))


def _ended(jobs: Sequence[Path]) -> bool:
    return not any(liveness(job).state.live for job in jobs)


def _await_end(jobs: Sequence[Path]) -> bool:
    due = time.monotonic() + PATIENCE
    while not (ended := _ended(jobs)) and time.monotonic() < due:
        time.sleep(0.2)
    return ended


def _not_running(path: Path, state: JobState) -> Refusal:
    if state is JobState.UNKNOWN:
        return Refusal(f"Another user or program may be running {path.name}. Cancel it as that user, or there.")
    return Refusal(f"{path.name} is not running: it is {state}, so there is nothing to cancel.")


def _had_containers(job: Job) -> bool:
    return sandboxes_for(job.sandbox).reachable and any(job.path.glob("*/"))


def _glance(job: Path) -> Job:
    return JobReader(job, Scoring(), steps=False).refresh(budget=0)


def _interrupt(path: Path) -> list[ProcessId] | None:
    """Returns the Harbors that were asked to stop, or None if nothing works on the job."""
    look_again()
    launch = latest_launch(path)
    if launch and launch.live:
        if not notify(launch.folder, CANCEL) and not launch.cancelled:
            order(launch, "cancel", "Cancelling, as asked.", cancelled_at=time.time())
        # The supervisor would do it too, but may have died.
        harbors = {job: run.harbor for job, run in zip(launch.jobs, launch.status.runs, strict=True) if run.harbor}
        for job, harbor in harbors.items():
            interrupt(job, harbor)
        return list(harbors.values())
    if (process := harbor_of(path)) and not process.embedded:
        interrupt(path, process.id)
        return [process.id]
    if liveness(path).state is JobState.UNKNOWN:
        raise _not_running(path, JobState.UNKNOWN)
    return None
