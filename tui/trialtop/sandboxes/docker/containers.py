"""The engine's containers, with their use of CPU and memory and the trials that they serve."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from msgspec.structs import replace

from trialtop.core.errors import Refusal
from trialtop.core.machine import Container, Reading
from trialtop.core.text import safe_line
from trialtop.launch.owners import Owner, Owners
from trialtop.sandboxes.docker.engine import Engine, Listed, container_name

MOST_MEASURED = 16  # each costs a request


class ContainerWatcher:
    def __init__(self, engine: Engine, jobs_dir: Path) -> None:
        self._engine = engine
        self._jobs_dir = jobs_dir
        self._reading: Reading[tuple[Container, ...]] = Reading()
        self._owners: dict[str, Owner | None] = {}
        self._cpu_times: dict[str, tuple[int, int]] = {}

    def poll(self) -> Reading[tuple[Container, ...]]:
        """Harbor's first. If Docker fails, the last list stays, with the problem beside it."""
        try:
            with self._engine.api() as api:
                listed = api.containers(all=True)
            self._reading = Reading(self._measured(self._described(listed)), time.time())
        except (Refusal, OSError) as error:
            self._reading = replace(self._reading, problem=safe_line(str(error)))
        return self._reading

    def _described(self, listed: list[Listed]) -> list[Container]:
        owners, known = Owners(self._jobs_dir), self._owners
        self._owners = {c["Id"]: known[c["Id"]] if c["Id"] in known else owners.of_container(c) for c in listed}
        containers = []
        for entry in listed:
            owner = self._owners[entry["Id"]]
            containers.append(
                Container(
                    id=entry["Id"],
                    name=container_name(entry),
                    state=safe_line(entry["State"]),
                    created=entry["Created"],
                    trial=owner.trial if owner else None,
                    leftover=owner is not None and owners.has_ended(owner),
                )
            )
        return sorted(containers, key=lambda c: (c.trial is None, c.leftover, c.state != "running", c.created, c.name))

    def _measured(self, containers: list[Container]) -> tuple[Container, ...]:
        running = [container for container in containers if container.state == "running"][:MOST_MEASURED]
        self._cpu_times = {c.id: self._cpu_times[c.id] for c in running if c.id in self._cpu_times}
        # Side by side, because an engine older than 25 takes up to a second over each.
        with ThreadPoolExecutor(8) as pool:
            measured = {container.id: container for container in pool.map(self._measure, running)}
        return tuple(measured.get(container.id, container) for container in containers)

    def _measure(self, container: Container) -> Container:
        last = next((known for known in self._reading.value or () if known.id == container.id), container)
        cpu, memory = last.cpu, last.memory
        try:
            with self._engine.api() as api:
                stats = api.stats(container.id, stream=False, one_shot=True)
            memory = memory_used(stats["memory_stats"])
            times = stats["cpu_stats"]["cpu_usage"]["total_usage"], stats["cpu_stats"]["system_cpu_usage"]
            before, self._cpu_times[container.id] = self._cpu_times.get(container.id), times
            if before and times[1] > before[1]:
                cpu = max(0, times[0] - before[0]) / (times[1] - before[1]) * stats["cpu_stats"]["online_cpus"]
        except (Refusal, KeyError, ValueError):
            pass  # it has stopped since it was listed
        return replace(container, cpu=cpu, memory=memory)


def memory_used(memory_stats: Listed) -> int:
    """As `docker stats` has it: without the page cache that the kernel can drop."""
    usage: int = memory_stats["usage"]
    details = memory_stats.get("stats") or {}
    cache: int = details.get("total_inactive_file", details.get("inactive_file", 0))
    return usage - cache if cache < usage else usage
