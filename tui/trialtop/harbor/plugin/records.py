"""Appends the gate's records to a job's files, and keeps in memory those that a full or read-only disk refuses.

What is kept lies in a memory file of the same name, which others read through Harbor's entry in /proc. So a call
counts against the cap, and shows in the cockpit, though it is on no disk.
"""

import atexit
import contextlib
import json
import os
from pathlib import Path


class RecordFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._kept = b""
        self._memory: int | None = None
        with contextlib.suppress(OSError, AttributeError):  # some builds of Python lack it
            self._memory = os.memfd_create(path.name)
        atexit.register(self._last_try)

    def append(self, **facts: object) -> None:
        self._kept += json.dumps({"format": 1, **facts}).encode() + b"\n"
        self._write()

    def _write(self) -> None:
        self._show(b"")  # first, so that no reader meets a record in both places
        try:
            _append_whole(self._path, self._kept)
        except OSError:
            self._show(self._kept)
            raise
        self._kept = b""

    def _show(self, content: bytes) -> None:
        if self._memory is not None:
            os.ftruncate(self._memory, 0)
            os.pwrite(self._memory, content, 0)

    def _last_try(self) -> None:
        if self._kept:
            with contextlib.suppress(OSError):
                self._write()


def _append_whole(path: Path, content: bytes) -> None:
    with path.open("ab", buffering=0) as file:
        written = file.write(content)
        if written < len(content):
            file.truncate(file.tell() - written)
            raise OSError(f"No room for {path.name}")
