"""Tells job and trial folders from others, and lists jobs."""

import os
import re
from collections import deque
from itertools import islice
from pathlib import Path

from trialtop.core.files import modified, moment, names_in, read_text
from trialtop.core.job import Job
from trialtop.core.record import LaunchRecord
from trialtop.jobs.liveness import launched_jobs, live_jobs, liveness
from trialtop.jobs.record import FILE_OF

HEAD = 4096
_MOST_FOLDERS = 2000  # looked at in search of a job further down


def is_trial(path: Path | str) -> bool:
    if os.path.exists(f"{path}/trial.log"):
        return True
    if has_job_files(path):
        return False
    if any('"trial_name"' in read_text(f"{path}/{name}", HEAD) for name in ("config.json", "result.json")):
        return True
    # Its files may be unreadable, or not written yet.
    return os.path.isdir(path) and bool(
        re.search(r".__(?![a-z]{7})[A-Za-z0-9]{7}$", str(path)) or os.path.isdir(f"{path}/verifier")
    )


def is_job(path: Path) -> bool:
    """By its own files, or by holding trials, since published copies often have nothing else."""
    return has_job_files(path) or any(is_trial(path / name) for name in islice(names_in(str(path)), 50))


def has_job_files(path: Path | str) -> bool:
    return (
        any(os.path.exists(f"{path}/{name}") for name in ("job.log", FILE_OF[LaunchRecord]))
        or '"n_total_trials"' in read_text(f"{path}/result.json", HEAD)
        or bool(re.search(r'"(?:job_name|agents)"[\s\S]*"(?:datasets|tasks)"', read_text(f"{path}/config.json", HEAD)))
    )


def list_jobs(jobs_dir: Path) -> list[Path]:
    """Newest first, with those that have no folder yet. With no such folder, this user's live launches."""
    folder = real_path(jobs_dir)
    if has_job_files(folder):
        return [folder]
    jobs = {path for name in names_in(str(folder)) if is_job(path := folder / name)} | set(launched_jobs(folder))
    if not jobs and is_job(folder):
        jobs = {folder}
    elif not jobs and not os.path.exists(folder):  # as after `ssh HOST trialtop`, which starts in the home folder
        jobs = {path for path in live_jobs() if liveness(path).launch}
    return sorted(jobs, key=lambda path: (_started(path), path), reverse=True)


def is_terminal_bench_1(path: Path) -> bool:
    """A run of the `tb` program, which Harbor replaced."""
    if any(os.path.exists(path / name) for name in ("tb.lock", "run_metadata.json")):
        return True
    return bool(re.search(r'"(?:is_resolved|n_resolved|failure_mode)"', read_text(f"{path}/results.json", 16 * HEAD)))


def nearest_run(folder: Path) -> Path | None:
    """The least deep job or Terminal-Bench 1 run at or under `folder`. Links and hidden folders are left alone."""
    waiting = deque([folder])
    for _ in range(_MOST_FOLDERS):
        if not waiting:
            break
        path = waiting.popleft()
        if has_job_files(path) or is_terminal_bench_1(path):
            return path
        if path != folder and is_trial(path):
            return path.parent
        below = (path / name for name in sorted(names_in(str(path)))[:_MOST_FOLDERS] if not name.startswith("."))
        if len(waiting) < _MOST_FOLDERS:
            waiting.extend(each for each in below if os.path.isdir(each) and not os.path.islink(each))
    return None


def _started(path: Path) -> float:
    """From its files' contents where possible, because a copy's modification times mean nothing."""
    for name, field in (("lock.json", "created_at"), ("result.json", "started_at")):
        found = re.search(rf'"{field}":\s*"([^"]+)"', read_text(f"{path}/{name}", 512))
        if found and (at := moment(found[1])):
            return at
    launch = liveness(path).launch
    return launch.started if launch else modified(str(path)) or 0


def real_path(path: Path) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


def grid_of(job: Job) -> list[Path]:
    """The jobs of its grid that are here, or else itself alone."""
    if job.launch and len(job.launch.jobs) > 1:
        return list(job.launch.jobs)
    beside = names_in(str(job.path.parent))
    siblings = [job.path.parent / name for name in (job.record.grid if job.record else ()) if name in beside]
    return [path for path in siblings if is_job(path)] if job.path in siblings else [job.path]
