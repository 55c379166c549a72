"""What the screens poll: the watched job with its grid, the chosen trial's steps, and the list of jobs."""

import time
from pathlib import Path

from msgspec.structs import replace

from trialtop.core.job import Job, JobState
from trialtop.core.settings import Scoring
from trialtop.core.step import Steps
from trialtop.jobs.folders import grid_of, list_jobs
from trialtop.jobs.job import JobReader
from trialtop.jobs.liveness import liveness
from trialtop.jobs.steps import StepFeed
from trialtop.sandboxes import Sandboxes

_FIRST_LOOK, _LATER_LOOK = 0.006, 0.4  # seconds


class GridFeed:
    """A job, and the other jobs of its grid if it has one."""

    def __init__(self, path: Path, scoring: Scoring, engine: Sandboxes) -> None:
        self._path, self._scoring, self._engine = path, scoring, engine
        self._readers: dict[Path, JobReader] = {}

    def poll(self) -> tuple[Job, ...]:
        job = self._refresh(self._path)
        return tuple(job if path == self._path else self._refresh(path) for path in grid_of(job))

    def _refresh(self, path: Path) -> Job:
        if path in self._readers:
            return self._readers[path].refresh(_LATER_LOOK)
        self._readers[path] = JobReader(path, self._scoring, self._engine)
        return self._readers[path].refresh(_FIRST_LOOK)


class ChosenSteps:
    """The steps of whichever trial is in `wanted`. Those of a trial that has ended are read once."""

    def __init__(self, scoring: Scoring, engine: Sandboxes, keep: int) -> None:
        self.wanted: tuple[Path, str, bool] | None = None  # its folder, its agent, and whether it runs
        self._scoring, self._engine, self._keep = scoring, engine, keep
        self._read: tuple[Path, str, bool] | None = None
        self._steps = Steps()

    def poll(self) -> tuple[object, Steps]:
        if (wanted := self.wanted) is None:
            return None, Steps()
        folder, agent, running = wanted
        if wanted != self._read:
            self._feed = StepFeed(folder, agent, self._scoring, self._engine, self._keep)
        if running or wanted != self._read:
            self._steps, self._read = self._feed.poll(), wanted
        return wanted, self._steps


class JobList:
    """Every job of a folder, a few more at each poll. Only a live job keeps its reader."""

    def __init__(self, jobs_dir: Path, scoring: Scoring) -> None:
        self._jobs_dir, self._scoring = jobs_dir, scoring
        self._readers: dict[Path, JobReader] = {}
        self._jobs: dict[Path, Job] = {}

    def poll(self) -> tuple[list[Job], int]:
        """The jobs that are read, and how many are still to be."""
        deadline = time.monotonic() + (_LATER_LOOK if self._jobs else _LATER_LOOK / 4)
        paths = list_jobs(self._jobs_dir)
        for path in paths:
            known = self._jobs.get(path)
            if time.monotonic() < deadline and (not known or path in self._readers or liveness(path).state.live):
                self._refresh(path)
        jobs = [self._jobs[path] for path in paths if path in self._jobs]
        return jobs, len(paths) - sum(not job.unread for job in jobs)

    def _refresh(self, path: Path) -> None:
        reader = self._readers.pop(path, None) or JobReader(path, self._scoring, steps=False)
        job = reader.refresh(_LATER_LOOK)
        self._jobs[path] = replace(job, trials=job.trials[:1])
        if job.unread or job.state.live or job.state is JobState.UNKNOWN:
            self._readers[path] = reader
