"""The private Docker engine, as tests use it. The `engine` script beside this file starts and stops it."""

import fcntl
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.lab.account import BIN, CHECKOUT, REAL_ENVIRONMENT

NAME = "trialtop-lab"
BRIDGE = "172.17.0.1"  # where its containers find their host, inside the engine's own network
INSIDE = ("nsenter", f"--net=/run/netns/{NAME}")  # before a command that must run there


def inside(function, *args):
    """Call a function in the engine's network. A socket that it opens stays there."""

    def enter_and_call():
        with open(f"/run/netns/{NAME}") as namespace:
            os.setns(namespace, os.CLONE_NEWNET)
        return function(*args)

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(enter_and_call).result()


class LabEngine:
    name = NAME
    inside = staticmethod(inside)

    def __init__(self, folder=None):
        self.folder = folder or Path(REAL_ENVIRONMENT.get("LAB_DIR", f"/var/tmp/{NAME}"))
        self.variables = dict(line.split("=", 1) for line in self.script("env").splitlines())
        if self.installed:
            # Tests empty the engine, so a second test run or benchmark waits here for the first to end.
            self._claim = (self.folder / "claim").open("w")
            fcntl.lockf(self._claim, fcntl.LOCK_EX)

    @property
    def installed(self):
        return os.geteuid() == 0 and (self.folder / "installed").exists()

    @property
    def running(self):
        return self._docker("version").returncode == 0

    def script(self, action):
        environment = REAL_ENVIRONMENT | {"LAB_DIR": str(self.folder), "PATH": f"{BIN}:{REAL_ENVIRONMENT['PATH']}"}
        return subprocess.check_output([CHECKOUT / "tests/lab/engine", action], env=environment, text=True)

    def docker(self, *args, stdin=None):
        done = self._docker(*args, stdin=stdin)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def _docker(self, *args, stdin=None):
        environment = REAL_ENVIRONMENT | self.variables
        return subprocess.run(["docker", *args], env=environment, input=stdin, capture_output=True, text=True)

    def containers(self):
        return self.docker("ps", "--all", "--format", "{{.Names}}").split()

    def networks(self):
        return self.docker("network", "ls", "--filter", "type=custom", "--format", "{{.Name}}").split()

    def images(self):
        """Less the lab's own."""
        names = self.docker("images", "--format", "{{.Repository}}:{{.Tag}}").split()
        return [name for name in names if not name.startswith(("lab/base:", "lab/mini:", "lab/cli:", "<none>"))]

    def empty(self):
        for remove, found in [
            (("rm", "--force", "--volumes"), self.containers),
            (("network", "rm"), self.networks),
            (("rmi", "--force"), self.images),
        ]:
            if names := found():
                self.docker(*remove, *names)
        self.docker("builder", "prune", "--all", "--force")
