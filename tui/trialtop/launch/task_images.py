"""Which images a job's tasks name."""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from trialtop.core.files import MIB, json_or_none, read_text
from trialtop.harbor.schema import JobLock
from trialtop.harbor.tasks import task_folder
from trialtop.sandboxes import Sandboxes


def task_images(sandboxes: Sandboxes, job: Path, cwd: str = "") -> dict[str, frozenset[str]]:
    """By task name, for the tasks whose own files can be found. `cwd` is where Harbor was started."""
    lock = json_or_none(f"{job}/lock.json", JobLock) or JobLock()
    tasks = {planned.task.label: planned.task for planned in lock.trials}
    folders = {name: task_folder(task, str(job), cwd) for name, task in tasks.items()}
    return {name: frozenset(map(sandboxes.image_name, _images_in(path))) for name, path in folders.items() if path}


def _images_in(folder: str) -> list[str]:
    try:
        return list(_named_in(tomllib.loads(read_text(f"{folder}/task.toml", MIB))))
    except (ValueError, RecursionError):
        return []


def _named_in(table: Any) -> Iterator[str]:
    """A verifier or a step can have an image of its own."""
    if isinstance(table, dict):
        if isinstance(name := table.get("docker_image"), str):
            yield name
        table = list(table.values())
    for inner in table if isinstance(table, list) else ():
        yield from _named_in(inner)
