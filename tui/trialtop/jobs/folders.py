"""Finds jobs and trials by path or by name."""

import os
import re
from difflib import get_close_matches
from itertools import islice
from pathlib import Path

from trialtop.core.errors import Refusal
from trialtop.core.files import modified, moment, names_in, read_text
from trialtop.core.job import Job
from trialtop.core.record import LaunchRecord
from trialtop.jobs.liveness import launched_jobs, live_jobs, liveness
from trialtop.jobs.record import FILE_OF

HEAD = 4096


def is_trial(path: Path | str) -> bool:
    if os.path.exists(f"{path}/trial.log"):
        return True
    if _has_job_files(path):
        return False
    if any('"trial_name"' in read_text(f"{path}/{name}", HEAD) for name in ("config.json", "result.json")):
        return True
    # Its files may be unreadable, or not written yet.
    return os.path.isdir(path) and bool(
        re.search(r".__(?![a-z]{7})[A-Za-z0-9]{7}$", str(path)) or os.path.isdir(f"{path}/verifier")
    )


def is_job(path: Path) -> bool:
    """By its own files, or by holding trials, since published copies often have nothing else."""
    return _has_job_files(path) or any(is_trial(path / name) for name in islice(names_in(str(path)), 50))


def _has_job_files(path: Path | str) -> bool:
    return (
        any(os.path.exists(f"{path}/{name}") for name in ("job.log", FILE_OF[LaunchRecord]))
        or '"n_total_trials"' in read_text(f"{path}/result.json", HEAD)
        or bool(re.search(r'"(?:job_name|agents)"[\s\S]*"(?:datasets|tasks)"', read_text(f"{path}/config.json", HEAD)))
    )


def list_jobs(jobs_dir: Path) -> list[Path]:
    """Newest first, with those that have no folder yet. With no such folder, this user's live launches."""
    folder = _absolute(jobs_dir)
    if _has_job_files(folder):
        return [folder]
    jobs = {path for name in names_in(str(folder)) if is_job(path := folder / name)} | set(launched_jobs(folder))
    if not jobs and is_job(folder):
        jobs = {folder}
    elif not jobs and not os.path.exists(folder):  # as after `ssh HOST trialtop`, which starts in the home folder
        jobs = {path for path in live_jobs() if liveness(path).launch}
    return sorted(jobs, key=lambda path: (_started(path), path), reverse=True)


def _started(path: Path) -> float:
    """From its files' contents where possible, because a copy's modification times mean nothing."""
    for name, field in (("lock.json", "created_at"), ("result.json", "started_at")):
        found = re.search(rf'"{field}":\s*"([^"]+)"', read_text(f"{path}/{name}", 512))
        if found and (at := moment(found[1])):
            return at
    launch = liveness(path).launch
    return launch.started if launch else modified(str(path)) or 0


def find_job(name: str | None, jobs_dir: Path) -> Path:
    """`name` is a job's folder, or its name under `jobs_dir`. None is the latest job."""
    if not name:
        # Never one from elsewhere: a mistyped --jobs-dir must not cancel another job.
        if jobs := [job for job in list_jobs(jobs_dir) if _absolute(jobs_dir) in (job, job.parent)]:
            return jobs[0]
        raise Refusal(f"There is no job in {jobs_dir}. Name another folder with --jobs-dir, or try `trialtop demo`.")
    given = _absolute(Path(name))
    for path in (given, _absolute(jobs_dir / name)):
        if is_job(path) or path in launched_jobs(path.parent):
            return path
    if is_trial(given):
        raise Refusal(f"{name} is one trial. Its job is {given.parent}.")
    if os.path.isdir(given) and not os.access(given, os.R_OK | os.X_OK):
        raise Refusal(f"You may not read {name}. Ask its owner for access.")
    if inside := [path for path in list_jobs(given) if path.parent == given]:
        raise Refusal(f"{name} is a folder of jobs. Name one of them, such as {Path(name) / inside[0].name}.")
    known = {path.name: path for path in list_jobs(jobs_dir)}
    if name in known:
        return known[name]
    raise Refusal(f"There is no job {name!r}, as a folder or in {jobs_dir}.{_near(Path(name).name, list(known))}")


def find_trial(name: str, jobs_dir: Path) -> Path:
    """`name` is a trial's folder, JOB/TRIAL, or a trial's or task's name, which is sought in the newest jobs first."""
    for path in (Path(name), jobs_dir / name):
        if is_trial(path):
            return _absolute(path)
    if _has_job_files(name):
        raise Refusal(f"{name} is a job. Name one of its trials or tasks, as in {Path(name) / 'TASK'}.")
    job, _, trial = name.rstrip("/").rpartition("/")
    seen = []
    for path in [find_job(job, jobs_dir)] if job else list_jobs(jobs_dir):
        names = [each for each in names_in(str(path)) if os.path.isdir(path / each)]
        if found := [path / each for each in names if trial in (each, each.rpartition("__")[0])]:
            return max(found, key=lambda each: modified(str(each)) or 0)
        seen += [each if "__" in trial else each.rpartition("__")[0] for each in names[:1000]]
    raise Refusal(f"There is no trial {name!r}, as a folder or in {jobs_dir}.{_near(trial, seen[:5000])}")


def _absolute(path: Path) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


def _near(name: str, names: list[str]) -> str:
    near = get_close_matches(name, set(names))
    return f" Did you mean {' or '.join(near)}?" if near else " `trialtop status` lists the jobs."


def grid_of(job: Job) -> list[Path]:
    """The jobs of its grid that are here, or else itself alone."""
    if job.launch and len(job.launch.jobs) > 1:
        return list(job.launch.jobs)
    siblings = [job.path.parent / name for name in (job.record.grid if job.record else ()) if "/" not in name]
    return [path for path in siblings if is_job(path)] if job.path in siblings else [job.path]
