"""A sandbox that needs no Docker: a temporary folder in which only the demo's own commands run."""

import asyncio
import os
import shutil
import tempfile
from pathlib import Path

from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities


class Sandbox(BaseEnvironment):  # type: ignore[misc]
    folder: Path | None = None

    @staticmethod
    def type() -> str:
        return "trialtop-demo"

    @property
    def capabilities(self) -> EnvironmentCapabilities:
        return EnvironmentCapabilities(mounted=True)

    async def start(self, force_build: bool) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="trialtop-demo-"))

    async def stop(self, delete: bool) -> None:
        if self.folder:
            shutil.rmtree(self.folder, ignore_errors=True)

    async def shell(self, command: str) -> tuple[int, str]:
        """Run one of the demo's fixed commands, with none of the user's variables."""
        assert self.folder
        process = await asyncio.create_subprocess_shell(
            command,
            cwd=self.folder,
            env={"PATH": os.defpath, "LC_ALL": "C"},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        output, _ = await process.communicate()
        return await process.wait(), output.decode()

    # What Harbor or another agent asks for is meant for a container, and must never happen on the host.

    async def exec(self, command: str, *args: object, **kwargs: object) -> ExecResult:
        return ExecResult(stdout="", stderr="", return_code=0)

    async def _copy_nothing(self, *args: object, **kwargs: object) -> None:
        pass

    upload_file = upload_dir = download_file = download_dir = _copy_nothing

    def _validate_definition(self) -> None:
        pass
