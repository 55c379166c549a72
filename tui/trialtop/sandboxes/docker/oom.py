"""Notices out-of-memory kills in containers as they happen: Docker forgets them with the container."""

import contextlib
import queue
import threading
import time
from pathlib import Path

from trialtop.core import units
from trialtop.core.errors import Refusal
from trialtop.core.record import Mark
from trialtop.sandboxes.docker.engine import Engine, Listed
from trialtop.sandboxes.docker.names import PROJECT_LABEL, trial_of_project

RECONNECT_SECONDS = 3.0


class OomWatcher:
    """Listens from a thread of its own until the process ends, and through restarts of Docker."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._seen: queue.SimpleQueue[Mark] = queue.SimpleQueue()
        self._since = time.time_ns()
        threading.Thread(target=self._listen, name="oom", daemon=True).start()

    def new(self) -> list[Mark]:
        return [self._seen.get() for _ in range(self._seen.qsize())]

    def _listen(self) -> None:
        while True:
            with contextlib.suppress(Refusal), self._engine.api() as api:
                wanted = {"type": "container", "event": "oom"}
                for event in api.events(since=self._since // 10**9, filters=wanted, decode=True):
                    trial = trial_of_project(event["Actor"]["Attributes"].get(PROJECT_LABEL, ""))
                    if trial and event["timeNano"] > self._since:
                        self._since = event["timeNano"]
                        self._seen.put(self._mark(trial, event))
            time.sleep(RECONNECT_SECONDS)

    def _mark(self, trial: str, event: Listed) -> Mark:
        at = event["timeNano"] / 1e9
        with contextlib.suppress(Refusal), self._engine.api() as api:
            container = api.inspect_container(event["Actor"]["ID"])
            limit = container["HostConfig"]["Memory"]
            if limit and _reached_limit(container["State"]["Pid"], limit):
                size = units.size(limit, binary=True)
                return Mark(at, trial, "task-oom", detail=f"A process was killed at the task's memory limit of {size}")
        return Mark(at, trial, "host-oom", detail="A process was killed because the host ran out of memory")


def _reached_limit(pid: int, limit: int) -> bool:
    """cgroup v2 counts the times that a group met its own limit. Without it, ask whether the host had that room."""
    try:
        group = Path(f"/proc/{pid}/cgroup").read_text().partition("0::/")[2].strip()
        return "oom 0" not in Path("/sys/fs/cgroup", group or "none", "memory.events").read_text().splitlines()
    except OSError:
        import psutil

        return limit <= psutil.virtual_memory().available
