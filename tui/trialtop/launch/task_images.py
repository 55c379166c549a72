"""Which images a job's tasks name."""

from pathlib import Path

from trialtop.core.files import json_or_none
from trialtop.harbor.schema import JobLock
from trialtop.harbor.tasks import images_in, read_task_file, task_folder
from trialtop.sandboxes import Sandboxes


def task_images(sandboxes: Sandboxes, job: Path, cwd: str = "") -> dict[str, frozenset[str]]:
    """By task name, for the tasks whose own files can be found. `cwd` is where Harbor was started."""
    lock = json_or_none(f"{job}/lock.json", JobLock) or JobLock()
    tasks = {planned.task.label: planned.task for planned in lock.trials}
    folders = {name: task_folder(task, str(job), cwd) for name, task in tasks.items()}
    named = {name: images_in(read_task_file(folder)) for name, folder in folders.items() if folder}
    return {name: frozenset(map(sandboxes.image_name, images)) for name, images in named.items()}
