"""Cancels a job, whoever started it, and with it the rest of its grid."""

import contextlib
import time
from pathlib import Path

from trialtop.actions.control import order
from trialtop.core.errors import Refusal
from trialtop.core.job import Job, JobState
from trialtop.core.machine import Freed, Junk
from trialtop.core.settings import Scoring
from trialtop.harbor import process as harbor_process
from trialtop.host.processes import alive
from trialtop.jobs.job import JobReader
from trialtop.jobs.launch_files import ProcessId
from trialtop.jobs.liveness import harbor_of, liveness, look_again
from trialtop.jobs.state import latest_launch
from trialtop.jobs.store import locked_if_there
from trialtop.launch.leftovers import tidy_up

KILL_SECONDS = 10.0


def cancel(path: Path) -> None:
    """Returns at once."""
    if _interrupt(path) is None and liveness(path).state is not JobState.CANCELLED:
        raise Refusal(f"{path.name} is not running, so there is nothing to cancel.")


def force_stop(path: Path) -> Freed:
    """Kills Harbor, if it still runs, and removes the containers and networks that it leaves."""
    jobs = launch_jobs(path)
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
        freed = [tidy_up(job) for job in jobs if _had_containers(_glance(job))]
    return Freed(
        tuple(item for each in freed for item in each.removed),
        tuple(item for each in freed for item in each.kept),
        sum(each.size for each in freed),
    )


def require_no_container(freed: Freed) -> Freed:
    if left := next((item for item in freed.kept if item.kind is Junk.CONTAINER), None):
        raise Refusal(
            f"An agent in a container may still be spending: {left.refused.rstrip('.')}. "
            "Put that right, then run `trialtop clean`."
        )
    return freed


def launch_jobs(path: Path) -> tuple[Path, ...]:
    """The jobs that a cancel of this one stops."""
    launch = latest_launch(path)
    return launch.jobs if launch and launch.live else (path,)


def may_have_orphans(path: Path) -> bool:
    """If Harbor and its supervisor both died, agents go on spending in their containers."""
    job = _glance(path)
    return job.state is JobState.DEAD and _had_containers(job)


def _had_containers(job: Job) -> bool:
    return job.sandbox == "docker" and any(job.path.glob("*/"))


def _glance(job: Path) -> Job:
    return JobReader(job, Scoring(), steps=False).refresh(budget=0)


def _interrupt(path: Path) -> list[ProcessId] | None:
    """Returns the Harbors that were asked to stop, or None if nothing works on the job."""
    look_again()
    launch = latest_launch(path)
    if launch and launch.live:
        if launch.control.cancelled_at is None:
            order(launch, "cancel", "Cancelling, as asked.", cancelled_at=time.time())
        # The supervisor would do it too, but may have died.
        harbors = {job: run.harbor for job, run in zip(launch.jobs, launch.status.runs, strict=True) if run.harbor}
        for job, harbor in harbors.items():
            harbor_process.interrupt(job, harbor, launch.folder)
        return list(harbors.values())
    if (process := harbor_of(path)) and not process.embedded:
        harbor_process.interrupt(path, process.id)
        return [process.id]
    if liveness(path).state is JobState.UNKNOWN:
        raise Refusal(f"Another user or program may be running {path.name}. Cancel it as that user, or there.")
    return None
