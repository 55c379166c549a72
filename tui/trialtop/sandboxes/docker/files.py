"""Files inside a trial's main container."""

import base64
import contextlib
import os
import shlex
from collections.abc import Iterable
from pathlib import Path

import msgspec
from msgspec import Struct

from trialtop.core.errors import Refusal
from trialtop.core.files import MAX_JSON
from trialtop.sandboxes.docker.engine import Engine
from trialtop.sandboxes.docker.names import main_container
from trialtop.sandboxes.interface import AGENT_LOGS

LARGEST_COPY = 2**30


class _Stat(Struct, frozen=True):
    size: int
    mode: int
    mtime: str


class FileReader:
    """Starting a process in a container is costly, so that happens only once a file has changed."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._last_read: tuple[object, bytes] = (None, b"")

    def read(self, trial: str, path: str, offset: int) -> bytes | None:
        try:
            stat = self._stat(trial, path)
            if stat is None or stat.mode > 0o777:  # higher bits mark a pipe or a device, which could block a read
                return None
            if stat.size <= offset:
                return b""
            asked, (answered, content) = (trial, path, offset, stat), self._last_read
            if asked != answered:
                content = self._run(trial, f"tail -c +{offset + 1} {shlex.quote(path)} | head -c {MAX_JSON}")
                self._last_read = (asked, content)
            return content
        except Refusal:
            return None

    def find(self, trial: str, patterns: tuple[str, ...]) -> list[str] | None:
        words = " ".join("*".join(map(shlex.quote, pattern.split("*"))) for pattern in patterns)
        try:
            found = self._run(trial, rf'for f in {words}; do [ -f "$f" ] && printf "%s\0" "$f"; done')
        except Refusal:
            return None
        return os.fsdecode(found).split("\0")[:-1]

    def _run(self, trial: str, script: str) -> bytes:
        with self._engine.api() as api:
            process: str = api.exec_create(main_container(trial), ["sh", "-c", script], stderr=False, user="0")["Id"]
            return api.exec_start(process)

    def _stat(self, trial: str, path: str) -> _Stat | None:
        with self._engine.api() as api:
            # The SDK has no call for this HEAD request; its `get_archive` would send the whole file.
            url = f"{api.base_url}/v{api.api_version}/containers/{main_container(trial)}/archive"
            header = api.head(url, params={"path": path}, timeout=api.timeout).headers.get(
                "X-Docker-Container-Path-Stat"
            )
        return msgspec.json.decode(base64.b64decode(header), type=_Stat) if header else None


def copy_logs(engine: Engine, trial: str, folder: Path) -> None:
    import tarfile

    with contextlib.suppress(Refusal, tarfile.TarError), engine.api() as api:
        container = main_container(trial)
        if not any(mount["Destination"] == AGENT_LOGS for mount in api.inspect_container(container)["Mounts"] or ()):
            _unpack(api.get_archive(container, AGENT_LOGS)[0], folder)


def _unpack(chunks: Iterable[bytes], folder: Path) -> None:
    """An agent wrote this archive, so only plain files under agent/ are taken, and none replaces Harbor's own."""
    import tarfile
    import tempfile

    with tempfile.TemporaryFile(dir=folder) as spool:
        for chunk in chunks:
            if spool.tell() > LARGEST_COPY:
                break
            spool.write(chunk)
        spool.seek(0)
        with tarfile.open(fileobj=spool) as archive:
            for member in archive:
                if member.isreg() and member.name.startswith("agent/") and not (folder / member.name).exists():
                    archive.extract(member, folder, filter="data")
