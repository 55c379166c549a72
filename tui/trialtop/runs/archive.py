"""Moves what a resume replaces into an archive file in the job folder, and back if the resume fails."""

import itertools
import os
import shutil
import tarfile
import time
from collections.abc import Iterable
from pathlib import Path

from trialtop.model.record import LaunchRecord, Replaced
from trialtop.model.trial import Trial
from trialtop.runs.journal import append_records
from trialtop.sources.record import FILE_OF

# A resume can rewrite these before Harbor finds out that it cannot go on.
JOB_FILES = ("config.json", "lock.json", "result.json", "job.log", FILE_OF[LaunchRecord], FILE_OF[Replaced])


def replacement(trial: Trial) -> Replaced:
    cause = trial.diagnosis.cause.value if trial.diagnosis else None
    return Replaced(time.time(), trial.name or "", trial.task, trial.arm.id, trial.state.value, cause, trial.usage.cost)


def folders_to_archive(job: Path, trials: Iterable[Replaced]) -> list[Path]:
    """These trials' folders, and each that Harbor's resume would delete: any with no result, whoever made it."""
    names = {trial.trial for trial in trials}
    folders = (path for path in job.iterdir() if path.is_dir())
    return sorted(path for path in folders if path.name in names or not (path / "result.json").exists())


def pack(job: Path, trials: tuple[Replaced, ...]) -> Path:
    """Copies only, so a failure here changes nothing."""
    archives = (job / f"trialtop-archive-{number}.tar.gz" for number in itertools.count(1))
    archive = next(path for path in archives if not os.path.lexists(path))
    saved = [path for name in JOB_FILES if (path := job / name).exists()]
    try:
        with archive.open("xb") as file:
            with tarfile.open(fileobj=file, mode="w:gz", compresslevel=3) as tar:
                for path in (*saved, *folders_to_archive(job, trials)):
                    tar.add(path, path.name, filter=_without_devices)
            file.flush()
            os.fsync(file.fileno())
    except BaseException:
        archive.unlink(missing_ok=True)
        raise
    return archive


def clear(job: Path, trials: tuple[Replaced, ...]) -> None:
    """Removes what `pack` has saved, and leaves a line for each trial so that its cost still counts."""
    folders = folders_to_archive(job, trials)
    if trials:
        append_records(job, Replaced, list(trials))
    for folder in folders:
        if folder.is_symlink():
            folder.unlink()
        else:
            shutil.rmtree(folder)


def restore(archive: Path) -> None:
    with tarfile.open(archive) as tar:
        for name in set(JOB_FILES) - set(tar.getnames()):
            (archive.parent / name).unlink(missing_ok=True)
        # This launch made the archive from that very folder, and links and modes must come back as they were.
        tar.extractall(archive.parent, filter="fully_trusted")
    archive.unlink()


def drop_if_needless(archive: Path) -> None:
    """A resume that replaced nothing needed its archive only until Harbor had accepted the job."""
    with tarfile.open(archive) as tar:
        needless = all(member.name in JOB_FILES for member in tar)
    if needless:
        archive.unlink()


def _without_devices(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    return None if member.isdev() else member
