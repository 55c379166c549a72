"""Tells which job a Docker object belongs to. Harbor labels nothing: only Compose's project names lead back."""

import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from trialtop.core.job import JobState
from trialtop.core.machine import compose_name, trial_of_project
from trialtop.core.record import Replaced
from trialtop.core.text import safe_line
from trialtop.jobs.folders import is_job, list_jobs
from trialtop.jobs.liveness import live_jobs, liveness, unseen_harbors
from trialtop.jobs.record import read_records
from trialtop.sandboxes.docker.engine import PROJECT_LABEL, Listed, project_of


class Owner(Struct, frozen=True):
    trial: str  # its folder's name; the lowercased form if its job was not found
    job: Path | None


def trials_of(job: Path) -> dict[str, str]:
    """The job's trial names by their Compose spelling, with those that a resume has archived."""
    try:
        names = os.listdir(job)
    except OSError:
        return {}
    names += [replaced.trial for replaced in read_records(job, Replaced)]
    return {compose_name(name): name for name in names if "__" in name}


def own_trials(job: Path) -> dict[str, str]:
    """`trials_of`, less those of any other live job: a copy of a live job has the same names, and looks dead."""
    others = {key for live in live_jobs() if live.resolve() != job.resolve() for key in trials_of(live)}
    return {key: name for key, name in trials_of(job).items() if key not in others}


class Owners:
    """One look at the machine's jobs. Make it after listing Docker's objects, so that none is newer than it."""

    def __init__(self, jobs_dir: Path) -> None:
        self._jobs_dir = jobs_dir
        self._trials: dict[Path, dict[str, str]] = {}

    @cached_property
    def jobs(self) -> list[Path]:
        return list_jobs(self._jobs_dir)

    @cached_property
    def _live(self) -> list[Path]:
        return live_jobs()

    @cached_property
    def _unseen(self) -> list[int]:
        return unseen_harbors()

    def of_trial(self, key: str, hints: Iterable[Path] = ()) -> Owner | None:
        """By its Compose name. Live jobs are searched first, ahead of any copy of them."""
        return self._search(key, [*self._live, *hints]) or self._search(key, self.jobs)

    def of_container(self, listed: Listed) -> Owner | None:
        key = trial_of_project(project_of(listed))
        if key is None:
            return None
        mounted = (Path(mount.get("Source") or "/") for mount in listed.get("Mounts") or ())
        hints = tuple(path.parent.parent for path in mounted if compose_name(path.parent.name) == key)
        owner = self.of_trial(key, filter(is_job, hints[:1]))
        return owner or (Owner(safe_line(key), None) if _started_by_our_harbor(listed) else None)

    def has_ended(self, owner: Owner) -> bool:
        """Only when that is sure: a Harbor whose job cannot be seen may own anything."""
        if owner.job is None:
            return not self._unseen
        state = liveness(owner.job).state
        return not state.live and state is not JobState.UNKNOWN

    def _search(self, key: str, jobs: list[Path]) -> Owner | None:
        for job in jobs:
            if job not in self._trials:
                self._trials[job] = trials_of(job)
            if name := self._trials[job].get(key):
                return Owner(safe_line(name), job)
        return None


def _started_by_our_harbor(container: Listed) -> bool:
    """Compose records its files: one from an install of Harbor here, and some in its user's temporary folders."""
    files = container["Labels"].get(f"{PROJECT_LABEL}.config_files", "").split(",")
    temporary = [os.path.dirname(file) for file in files if file.endswith("docker-compose-mounts.json")]
    return any("/harbor/environments/docker/" in file and os.path.exists(file) for file in files) and all(
        os.stat(folder).st_uid == os.getuid() for folder in temporary if os.path.exists(folder)
    )
