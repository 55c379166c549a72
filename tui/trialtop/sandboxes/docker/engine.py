"""The Docker engine. The SDK is imported at the first request, to keep it off the start-up path."""

import base64
import contextlib
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct

from trialtop.core.errors import Refusal
from trialtop.core.files import MAX_JSON
from trialtop.core.machine import compose_name
from trialtop.core.text import safe_line

if TYPE_CHECKING:
    from docker import APIClient

type Listed = dict[str, Any]  # a container, network, volume or image, as the engine lists it

PROJECT_LABEL = "com.docker.compose.project"
LOCAL = "http+docker://localhost"  # the SDK's URL for a socket on this machine
AGENT_LOGS = "/logs/agent"
PATIENT = 120.0  # seconds, for requests that size or remove things
_RETRY_SECONDS = 30.0


class DockerDown(Refusal):
    """The engine cannot be asked."""


class DockerRefused(Refusal):
    """The engine answered with an error."""

    def __init__(self, message: str, status: int | None) -> None:
        super().__init__(message)
        self.status = status


class _FileStat(Struct, frozen=True):
    size: int
    mode: int
    mtime: str


def main_container(trial_name: str) -> str:
    return f"{compose_name(trial_name)}__env-main-1"


def project_of(listed: Listed) -> str:
    return str((listed.get("Labels") or {}).get(PROJECT_LABEL, ""))


def container_name(listed: Listed) -> str:
    return safe_line((listed.get("Names") or [listed["Id"][:12]])[0].lstrip("/"))


class Engine:
    def __init__(self, timeout: float = 4.0) -> None:
        self._timeout = timeout
        self._api: APIClient | None = None
        self._data_paths: tuple[str, ...] | None = None
        self._data_paths_due = 0.0
        self._last_read: tuple[object, bytes] = (None, b"")

    @contextlib.contextmanager
    def api(self) -> Iterator["APIClient"]:
        """The SDK's low-level client. Whatever goes wrong inside becomes DockerRefused or DockerDown."""
        import docker
        import urllib3

        try:
            self._api = self._api or self._connect()
            yield self._api
        except docker.errors.APIError as error:
            raise DockerRefused(f"Docker: {safe_line(str(error.explanation))}", error.status_code) from None
        except (docker.errors.DockerException, urllib3.exceptions.HTTPError, OSError) as error:
            raise DockerDown(_explain(str(error))) from None

    def _connect(self) -> "APIClient":
        import docker

        try:
            api = docker.from_env(timeout=self._timeout).api  # type: ignore[arg-type]
        except ValueError:
            raise DockerDown("DOCKER_HOST is not an address, such as unix:///var/run/docker.sock.") from None
        api.trust_env = api.base_url != LOCAL  # looking for a proxy costs more than a request
        return api

    def data_paths(self) -> tuple[str, ...]:
        """Where images and containers take room on this machine; none while the engine has not said."""
        if self._data_paths is None and time.monotonic() >= self._data_paths_due:
            self._data_paths_due = time.monotonic() + _RETRY_SECONDS
            with contextlib.suppress(Refusal), self.api() as api:
                info = api.info()
                paths = (info["DockerRootDir"], *(["/var/lib/containerd"] if uses_containerd(info) else []))
                self._data_paths = paths if api.base_url == LOCAL else ()
        return self._data_paths or ()

    def read_log(self, trial_name: str, file_name: str, offset: int) -> bytes | None:
        """An agent's log inside its container, from `offset` on; None if it cannot be read.

        Starting a process in the container is costly, so that happens only once the file has changed.
        """
        stat = self._stat(trial_name, file_name)
        if stat is None:
            return None
        if stat.size <= offset:
            return b""
        asked = (trial_name, file_name, offset, stat)
        answered, content = self._last_read
        if asked != answered:
            script = f'tail -c +{offset + 1} "$0" | head -c {MAX_JSON}'
            try:
                with self.api() as api:
                    command = ["sh", "-c", script, f"{AGENT_LOGS}/{file_name}"]
                    process_id: str = api.exec_create(main_container(trial_name), command, stderr=False)["Id"]
                    content = api.exec_start(process_id)
            except Refusal:
                return None
            self._last_read = (asked, content)
        return content

    def _stat(self, trial_name: str, file_name: str) -> _FileStat | None:
        try:
            with self.api() as api:
                # The SDK has no call for this HEAD request; its `get_archive` would send the whole file.
                url = f"{api.base_url}/v{api.api_version}/containers/{main_container(trial_name)}/archive"
                answer = api.head(url, params={"path": f"{AGENT_LOGS}/{file_name}"}, timeout=self._timeout)
        except Refusal:
            return None
        if not (header := answer.headers.get("X-Docker-Container-Path-Stat")):
            return None
        stat = msgspec.json.decode(base64.b64decode(header), type=_FileStat)
        return stat if stat.mode <= 0o777 else None  # higher bits mark a pipe or a device, which could block a read


def uses_containerd(info: Listed) -> bool:
    """Whether images are in containerd's store, as on a fresh Engine 29."""
    return any(name == "driver-type" for name, _ in info.get("DriverStatus") or ())


def _explain(error: str) -> str:
    if "Permission denied" in error:
        return "No access to Docker: sudo usermod -aG docker $USER, then log in again."
    if "timed out" in error:
        return "Docker is not answering."
    return "Docker is not reachable: start it, or check DOCKER_HOST."
