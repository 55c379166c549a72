"""Tells which job a Docker object belongs to. Harbor labels nothing: only Compose's project names lead back."""

import os
from pathlib import Path

from msgspec import Struct

from trialtop.model.job import JobState
from trialtop.model.machine import compose_name, trial_of_project
from trialtop.model.record import Replaced
from trialtop.sources.docker import PROJECT_LABEL, Listed, project_of
from trialtop.sources.folders import is_job, list_jobs
from trialtop.sources.presence import live_jobs, presence, unseen_harbors
from trialtop.sources.record import read_records
from trialtop.sources.text import safe_line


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


class Owners:
    """One look at the machine's jobs. Make it after listing Docker's objects, so that none is newer than it."""

    def __init__(self, jobs_dir: Path) -> None:
        self._jobs_dir = jobs_dir
        self._live = live_jobs()
        self._trials: dict[Path, dict[str, str]] = {}
        self._jobs: list[Path] | None = None

    def of_project(self, project: str, hints: tuple[Path, ...] = ()) -> Owner | None:
        """Live jobs are searched first, since the copy of a live job has the same trial names and looks dead."""
        key = trial_of_project(project)
        if key is None:
            return None
        if owner := self._search(key, [*self._live, *hints]):
            return owner
        if self._jobs is None:
            self._jobs = list_jobs(self._jobs_dir) if os.path.isdir(self._jobs_dir) else []
        return self._search(key, self._jobs)

    def of_container(self, listed: Listed) -> Owner | None:
        project = project_of(listed)
        key = trial_of_project(project)
        if key is None:
            return None
        mounted = (Path(mount.get("Source") or "/") for mount in listed.get("Mounts") or ())
        hints = tuple(path.parent.parent for path in mounted if compose_name(path.parent.name) == key)
        owner = self.of_project(project, tuple(filter(is_job, hints[:1])))
        return owner or (Owner(safe_line(key), None) if _started_by_our_harbor(listed) else None)

    def has_ended(self, owner: Owner) -> bool:
        """Only when that is sure: a Harbor whose job cannot be seen may own anything."""
        if owner.job is None:
            return not unseen_harbors()
        state = presence(owner.job).state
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
