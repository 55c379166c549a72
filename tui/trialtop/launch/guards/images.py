"""Frees a running launch's task images: for `--reap-images`, and for the disk guard. Never by force."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from trialtop.core.errors import Refusal
from trialtop.core.job import Job
from trialtop.core.machine import Junk, Removable
from trialtop.core.text import safe_line
from trialtop.core.trial import State
from trialtop.sandboxes.docker.engine import PATIENT, Engine, Listed
from trialtop.sandboxes.docker.images import can_pull_again, names_of, task_images


def images_present() -> frozenset[str] | None:
    """None if Docker cannot say."""
    try:
        with Engine().api() as api:
            return frozenset(name for image in api.images() for name in names_of(image))
    except Refusal:
        return None


class ImageKeeper:
    def __init__(self, before: frozenset[str] | None, cwd: Path) -> None:
        """`before` is `images_present()` from before the launch: what is there now, and was not then, it pulled."""
        self._before = before
        self._cwd = str(cwd)
        self._engine = Engine(PATIENT)
        self._task_images: dict[Path, dict[str, frozenset[str]]] = {}
        self._dealt_with: set[str] = set()

    def reap(self, jobs: Sequence[Job]) -> list[Removable]:
        """Removes each task image that no running or waiting trial needs. It asks Docker only if there is one."""
        needed = self._next_use(jobs)
        self._dealt_with -= needed.keys()  # a retry pulls them again
        spent = [name for name in self._all(jobs) if name not in needed and name not in self._dealt_with]
        return list(self._remove(spent, "no trial needs it any more"))

    def make_room(self, jobs: Sequence[Job]) -> Removable | None:
        """Removes one idle image that this launch pulled: the one needed last."""
        if self._before is None:
            return None
        needed = self._next_use(jobs)
        idle = [name for name in self._all(jobs) if name not in self._before and needed.get(name) != -1]
        idle.sort(key=lambda name: needed.get(name, float("inf")), reverse=True)
        return next(self._remove(idle, "the disk is short of room"), None)

    def _images(self, job: Job) -> dict[str, frozenset[str]]:
        if not self._task_images.get(job.path):  # Harbor writes its lock file a moment after the job begins
            self._task_images[job.path] = task_images(job.path, self._cwd)
        return self._task_images[job.path]

    def _all(self, jobs: Sequence[Job]) -> list[str]:
        return sorted({name for job in jobs if job.trials for names in self._images(job).values() for name in names})

    def _next_use(self, jobs: Sequence[Job]) -> dict[str, int]:
        """For each image still needed: how many trials start before its next one, or -1 if one runs now."""
        use: dict[str, int] = {}
        for job in jobs:
            images = self._images(job)
            running = [(-1, trial) for trial in job.trials if trial.state is State.RUNNING]
            for place, trial in [*running, *enumerate(t for t in job.trials if t.state is State.PENDING)]:
                for name in images.get(trial.task, ()):
                    use[name] = min(place, use.get(name, place))
        return use

    def _remove(self, names: list[str], reason: str) -> Iterator[Removable]:
        if not names:
            return
        try:
            with self._engine.api() as api:
                present: dict[str, Listed] = {name: image for image in api.images() for name in names_of(image)}
        except Refusal:
            return
        for name in names:
            if name in present and can_pull_again(name, present[name], self._engine):
                try:
                    with self._engine.api() as api:
                        api.remove_image(name)
                except Refusal:
                    continue  # a container still uses it
                yield Removable(Junk.IMAGE, name, safe_line(name), present[name]["Size"], reason)
            self._dealt_with.add(name)
