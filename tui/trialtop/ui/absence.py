"""Remembers when a job was last looked at, to tell what happened since."""

import time
from collections.abc import Sequence

from trialtop.actions.remembered import recall, remember
from trialtop.core.job import Job
from trialtop.core.record import Event
from trialtop.jobs.record import read_records
from trialtop.ui.views.events import while_away

_SAVED_EVERY = 30  # seconds; a hang-up gives no chance to save on the way out


class Absence:
    def __init__(self) -> None:
        self.news = ""
        self._path: str | None = None
        self._saved = 0.0

    def look(self, jobs: Sequence[Job]) -> None:
        if self._path or any(job.unread for job in jobs):
            return
        job = jobs[0]
        self._path = str(job.path)
        since = recall().seen.get(self._path) or (job.launch and job.launch.started)
        if since and any(trial.finished for job in jobs for trial in job.trials):
            self.news = while_away(jobs, read_records(job.path, Event), since, time.time())

    def still_here(self) -> None:
        if time.time() - self._saved > _SAVED_EVERY:
            self.leave()

    def leave(self) -> None:
        if self._path:
            self._saved = time.time()
            remember(seen=recall().seen | {self._path: self._saved})
