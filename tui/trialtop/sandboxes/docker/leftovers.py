"""Finds the containers, networks, volumes and built images of trials whose job has ended."""

from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from trialtop.core.machine import Junk, Removable, trial_of_project
from trialtop.core.text import safe_line
from trialtop.sandboxes.docker.engine import Engine, Listed, container_name, project_of
from trialtop.sandboxes.docker.images import names_of


class Inventory(Struct, frozen=True):
    """Everything that the engine holds."""

    containers: list[Listed]
    networks: list[Listed]
    volumes: list[Listed]
    images: list[Listed]


def take_inventory(engine: Engine, *, sizes: bool) -> Inventory:
    """With `sizes` the engine walks every container, volume and layer, which takes seconds."""
    with engine.api() as api:
        usage = api.df() if sizes else {}
        containers = api.containers(all=True, size=sizes)
        volumes = _usage_of(usage, "Volume") or api.volumes().get("Volumes") or []
        return Inventory(containers, api.networks(), volumes, _usage_of(usage, "Image") or api.images())


def _usage_of(usage: Listed, kind: str) -> list[Listed]:
    """API 1.52 moved these lists."""
    return usage.get(f"{kind}s") or (usage.get(f"{kind}Usage") or {}).get("Items") or []


def left_by(inventory: Inventory, reason_of: Callable[[str], str | None]) -> list[Removable]:
    """In an order in which they can go. `reason_of` a trial's Compose name says why its things may, or is None."""
    left: list[Removable] = []

    def add(project: str, item: Removable) -> None:
        if (trial := trial_of_project(project)) and (reason := reason_of(trial)):
            left.append(replace(item, reason=reason, trial=trial))

    for each in inventory.containers:
        add(project_of(each), Removable(Junk.CONTAINER, each["Id"], container_name(each), each.get("SizeRw", 0), ""))
    containers = left.copy()
    for each in inventory.networks:
        add(project_of(each), Removable(Junk.NETWORK, each["Id"], safe_line(each["Name"]), 0, ""))
    for each in inventory.volumes:
        add(project_of(each), Removable(Junk.VOLUME, each["Name"], safe_line(each["Name"]), _volume_size(each), ""))
    for each in inventory.images:
        for name in names_of(each):
            if name.endswith(":latest"):
                add(name.removesuffix(":latest"), removable_image(name, each, "", inventory, containers))
    return left


def _volume_size(volume: Listed) -> int | None:
    size: int = (volume.get("UsageData") or {}).get("Size", -1)
    return size if size >= 0 else None


def removable_image(name: str, image: Listed, reason: str, inventory: Inventory, going: list[Removable]) -> Removable:
    """Its size is what removing it frees: no layer that it shares, and nothing while it has another tag."""
    only_name = names_of(image) == [name]
    size = image["Size"] - max(0, image.get("SharedSize", 0)) if only_name else 0
    gone = {item.id for item in going}
    users = (
        f"the container {container_name(container)} uses it"
        for container in inventory.containers
        if container["ImageID"] == image["Id"] and container["Id"] not in gone
        if only_name or name in (container["Image"], f"{container['Image']}:latest")
    )
    return Removable(Junk.IMAGE, name, safe_line(name), size, reason, refused=next(users, ""))
