"""The host and its containers."""

from enum import StrEnum

from msgspec import Struct


class Reading[T](Struct, frozen=True):
    """The last good value of a source, when it was read, and what is wrong now."""

    value: T | None = None
    at: float | None = None
    problem: str = ""


class Disk(Struct, frozen=True):
    label: str  # "Docker", "jobs" or "Docker, jobs"
    path: str
    total: int
    free: int
    used_share: float
    free_inodes_share: float | None = None


class Host(Struct, frozen=True):
    cores: int
    cpu: float | None  # a share, from 0 to 1; None on the first sample
    memory_total: int
    memory_available: int
    swap_total: int
    swap_used: int
    disks: tuple[Disk, ...]


class Container(Struct, frozen=True):
    id: str
    name: str
    state: str
    created: float
    image: str
    project: str | None = None
    cpu: float | None = None  # 1 is one core
    memory: int | None = None
    trial: str | None = None  # its trial's folder name; for a job that we cannot see, the lowercased form
    leftover: bool = False  # Harbor's, and no live job owns it


class Junk(StrEnum):
    CONTAINER = "container"
    NETWORK = "network"
    IMAGE = "image"
    CACHE = "cache"


class Removable(Struct, frozen=True):
    """One thing that `clean` lists."""

    kind: Junk
    id: str
    name: str
    size: int | None
    reason: str  # why it may go
    refused: str = ""  # why it stays all the same


class Freed(Struct, frozen=True):
    removed: tuple[Removable, ...]
    kept: tuple[Removable, ...]  # each with `refused`
    size: int
