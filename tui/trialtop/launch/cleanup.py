"""Lists, then removes, what Harbor left. Job folders are never touched, and no image is removed by force."""

import contextlib
import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from trialtop.core.errors import Refusal
from trialtop.core.files import json_or_none
from trialtop.core.locations import harbor_cache
from trialtop.core.machine import Freed, Junk, Removable, compose_name
from trialtop.core.text import safe_line
from trialtop.jobs.liveness import live_jobs, unseen_harbors
from trialtop.launch.owners import Owners, own_trials
from trialtop.sandboxes.docker.engine import PATIENT, DockerRefused, Engine
from trialtop.sandboxes.docker.images import PUBLIC_TASK_IMAGES, can_pull_again, names_of, task_images
from trialtop.sandboxes.docker.leftovers import Inventory, left_by, removable_image, take_inventory

CACHED_IMAGES = (PUBLIC_TASK_IMAGES, "hb__", "sb__")  # as `harbor cache clean` has them


class _Sandbox(Struct):
    delete: bool = True
    kwargs: dict[str, Any] = {}


class _Config(Struct):
    environment: _Sandbox


def survey(jobs_dir: Path) -> list[Removable]:
    """What `remove` would take, and, with `refused` set, what it would leave for now."""
    return _survey(jobs_dir, sizes=True)


def leftovers(jobs_dir: Path, engine: Engine) -> list[Removable]:
    """What ended jobs left in Docker, quickly and without true sizes. Raises DockerDown."""
    inventory = take_inventory(engine, sizes=False)
    return _leftovers(inventory, Owners(jobs_dir))


def remove(items: Iterable[Removable], jobs_dir: Path) -> Freed:
    """Looks again first, since a job may have started or been resumed while the list was on screen."""
    asked = {(item.kind, item.id): item for item in items}
    now = _survey(jobs_dir, sizes=False)
    still = [replace(asked.pop(key), refused=item.refused) for item in now if (key := (item.kind, item.id)) in asked]
    changed = [replace(item, refused="it is gone, or is no longer a leftover") for item in asked.values()]
    return _remove_each(still + changed)


def remove_leftovers(job_path: Path) -> Freed:
    """For a job whose Harbor the caller has seen end. What the job told Harbor to keep stays."""
    try:
        inventory = take_inventory(Engine(PATIENT), sizes=False)
    except Refusal as refusal:
        return Freed((), (_not_checked(refusal),), 0)
    trials = own_trials(job_path)
    if _keeps_sandboxes(job_path):
        trials = {key: name for key, name in trials.items() if not (job_path / name / "result.json").exists()}
    return _remove_each(left_by(inventory, lambda trial: _left_by(job_path) if trial in trials else None))


def _keeps_sandboxes(job_path: Path) -> bool:
    sandbox = (json_or_none(f"{job_path}/config.json", _Config) or _Config(_Sandbox())).environment
    return not sandbox.delete or bool(sandbox.kwargs.get("keep_containers"))


def _survey(jobs_dir: Path, *, sizes: bool) -> list[Removable]:
    engine = Engine(PATIENT)
    try:
        inventory = take_inventory(engine, sizes=sizes)
    except Refusal as refusal:
        left, cached = [_not_checked(refusal)], []
    else:
        owners = Owners(jobs_dir)
        left = _leftovers(inventory, owners)
        cached = _cached_images(inventory, owners, left, engine)
    if harbor_cache().is_dir():
        folder, size = str(harbor_cache()), _folder_size(harbor_cache()) if sizes else None
        cached.append(Removable(Junk.CACHE, folder, safe_line(folder), size, "downloaded tasks"))
    if busy := _what_runs():
        cached = [replace(item, refused=f"{busy} and may need it") for item in cached]
    return left + cached


def _not_checked(refusal: Refusal) -> Removable:
    return Removable(Junk.CONTAINER, "", "everything in Docker", None, "not checked", refused=str(refusal))


def _left_by(job: Path | None) -> str:
    return f"left by {safe_line(job.name)}" if job else "left by a Harbor job outside this jobs folder"


def _leftovers(inventory: Inventory, owners: Owners) -> list[Removable]:
    of_containers = {
        compose_name(owner.trial): owner for owner in map(owners.of_container, inventory.containers) if owner
    }

    def reason(trial: str) -> str | None:
        owner = of_containers.get(trial) or owners.of_trial(trial)
        return _left_by(owner.job) if owner and owners.has_ended(owner) else None

    return left_by(inventory, reason)


def _cached_images(inventory: Inventory, owners: Owners, going: list[Removable], engine: Engine) -> list[Removable]:
    """Harbor's own list, and the pulled images of this folder's jobs."""
    pulled_for = {name: job for job in owners.jobs for names in task_images(job).values() for name in names}
    items = []
    for image in inventory.images:
        for name in names_of(image):
            if name.startswith(CACHED_IMAGES):
                items.append(removable_image(name, image, "in Harbor's cache of images", inventory, going))
            elif name in pulled_for and can_pull_again(name, image, engine):
                reason = f"a task image of {safe_line(pulled_for[name].name)}; it can be pulled again"
                items.append(removable_image(name, image, reason, inventory, going))
    return items


def _what_runs() -> str:
    if jobs := live_jobs():
        return f"{safe_line(jobs[0].name)} is running"
    return next((f"Harbor (PID {pid}) is running" for pid in unseen_harbors()), "")


def _folder_size(folder: Path) -> int:
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):
                size += os.lstat(os.path.join(parent, name)).st_size
    return size


def _remove_each(items: list[Removable]) -> Freed:
    engine = Engine(PATIENT)
    outcomes = [item if item.refused else replace(item, refused=_remove(item, engine)) for item in items]
    removed = tuple(item for item in outcomes if not item.refused)
    return Freed(removed, tuple(item for item in outcomes if item.refused), sum(item.size or 0 for item in removed))


def _remove(item: Removable, engine: Engine) -> str:
    """Returns why it stays, if it does."""
    try:
        if item.kind is Junk.CACHE:
            for entry in Path(item.id).iterdir():  # the folder itself may be a link to a larger disk
                shutil.rmtree(entry) if entry.is_dir() and not entry.is_symlink() else entry.unlink()
            with contextlib.suppress(OSError):
                os.rmdir(item.id)
            return ""
        with engine.api() as api:
            match item.kind:
                case Junk.CONTAINER:
                    api.remove_container(item.id, v=True, force=True)
                case Junk.NETWORK:
                    api.remove_network(item.id)
                case Junk.VOLUME:
                    api.remove_volume(item.id)
                case Junk.IMAGE:
                    api.remove_image(item.id)
    except DockerRefused as refusal:
        if item.kind is Junk.IMAGE and refusal.status == 409:
            return "a container or another image uses it"
        return "" if refusal.status == 404 else str(refusal)
    except (Refusal, OSError) as error:
        return safe_line(str(error))
    return ""
