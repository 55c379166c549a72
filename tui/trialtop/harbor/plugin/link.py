"""The gate's side of the handshake: it reads orders, writes its report, and replaces a supervisor that has died."""

import contextlib
import json
import logging
import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from trialtop.harbor.plugin.files import write_even_if_full
from trialtop.harbor.plugin.interrupted import is_interrupted
from trialtop.harbor.plugin.pipe import notify

RESTART_SECONDS = 5.0

_log = logging.getLogger("harbor.utils.logger.trialtop")  # under the logger that writes job.log


class Link:
    def __init__(self, folder: Path, index: int) -> None:
        self.control: dict[str, Any] = {}
        self.run: dict[str, Any] = {}  # this job's part of status.json
        self._folder, self._index = folder, index
        self._report: dict[str, object] = {"format": 1, "pid": os.getpid()}
        self._unsent = False
        self._faults: dict[str, str] = {}
        self._supervisor: subprocess.Popen[bytes] | None = None
        self._restart_due = 0.0

    @contextlib.contextmanager
    def harmless(self, duty: str) -> Iterator[None]:
        """No fault of the gate may end the job. The first in each duty becomes one of the job's events."""
        try:
            yield
        except Exception as error:
            self.fault(duty, repr(error))

    def fault(self, duty: str, why: str) -> None:
        if duty not in self._faults:
            self._faults[duty] = f"The gate cannot {duty}: {why[:200]}"
            _log.warning("trialtop's gate met a fault and goes on. %s", self._faults[duty])
            self.report(faults=list(self._faults.values()))

    @property
    def cancelled(self) -> bool:
        return self.control.get("cancelled_at") is not None or is_interrupted(os.getpid())

    def capped(self, *caps: str) -> bool:
        return any(self.control.get("guards", {}).get(cap) is not None for cap in caps)

    def notify(self) -> None:
        notify(self._folder)

    def report(self, **news: object) -> None:
        self._report |= news
        self._unsent = True
        with self.harmless("report to the supervisor"):
            write_even_if_full(self._folder / f"gate-{self._index}.json", json.dumps(self._report).encode())
            self._unsent = False
        self.notify()

    def refresh(self) -> None:
        """Orders that cannot be read leave the last ones in force."""
        with self.harmless("read your orders"):
            self.control = dict(self._read("control.json"))
        with self.harmless("read the guards' orders"):
            self.run = dict(self._read("status.json")["runs"][self._index])
        if self._unsent:
            self.report()

    def record(self) -> Any:
        return self._read("spec.json")["members"][self._index]["record"]

    def keep_supervisor(self) -> None:
        starting = self._supervisor is not None and self._supervisor.poll() is None
        if starting or notify(self._folder, b"") or time.monotonic() < self._restart_due:
            return
        self._restart_due = time.monotonic() + RESTART_SECONDS
        command = self._read("spec.json")["supervisor"]
        quiet = subprocess.DEVNULL
        self._supervisor = subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True)

    def _read(self, name: str) -> Any:
        return json.loads((self._folder / name).read_bytes())
