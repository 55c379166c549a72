"""Which images a job's tasks name, and which of them a registry could give again."""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from trialtop.core.errors import Refusal
from trialtop.core.files import MIB, json_or_none, read_text
from trialtop.harbor.schema import JobLock
from trialtop.harbor.tasks import task_folder
from trialtop.sandboxes.docker.engine import Engine, Listed, uses_containerd

PUBLIC_TASK_IMAGES = "alexgshaw/"  # Terminal-Bench's, which Harbor itself treats as a cache


def task_images(job: Path, cwd: str = "") -> dict[str, frozenset[str]]:
    """By task name, for the tasks whose own files can be found. `cwd` is where Harbor was started."""
    lock = json_or_none(f"{job}/lock.json", JobLock) or JobLock()
    tasks = {planned.task.label: planned.task for planned in lock.trials}
    folders = {name: task_folder(task, str(job), cwd) for name, task in tasks.items()}
    return {name: _images_in(folder) for name, folder in folders.items() if folder}


def _images_in(folder: str) -> frozenset[str]:
    try:
        return frozenset(_named_in(tomllib.loads(read_text(f"{folder}/task.toml", MIB))))
    except (ValueError, RecursionError):
        return frozenset()


def _named_in(table: Any) -> Iterator[str]:
    """A verifier or a step can have an image of its own."""
    if isinstance(table, dict):
        if isinstance(name := table.get("docker_image"), str):
            yield _as_docker_lists(name)
        table = list(table.values())
    for inner in table if isinstance(table, list) else ():
        yield from _named_in(inner)


def _as_docker_lists(name: str) -> str:
    name, _, digest = name.removeprefix("docker.io/").removeprefix("library/").partition("@")
    if digest:
        return f"{_repository(name)}@{digest}"
    return f"{name}:latest" if name == _repository(name) else name


def _repository(name: str) -> str:
    folder, slash, last = name.partition("@")[0].rpartition("/")
    return folder + slash + last.partition(":")[0]


def names_of(image: Listed) -> list[str]:
    """Its tags, or its digests if it was pulled by digest."""
    tags, digests = ([n for n in image.get(key) or () if "<none>" not in n] for key in ("RepoTags", "RepoDigests"))
    return tags or digests


def can_pull_again(name: str, image: Listed, engine: Engine) -> bool:
    if name.startswith(PUBLIC_TASK_IMAGES):
        return True
    if _repository(name) not in map(_repository, image.get("RepoDigests") or ()):
        return False
    try:
        with engine.api() as api:
            # containerd's store gives a digest to local builds too, so there only the registry can tell.
            return not uses_containerd(api.info()) or bool(api.inspect_distribution(name))  # type: ignore[no-untyped-call]
    except Refusal:
        return False
