"""A user whose ssh config leads every host to the tests' sshd, and whose server keeps jobs in its home folder."""

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

from tests.lab.account import CHECKOUT
from tests.terminal import TRIALTOP


class Laptop:
    def __init__(self, sshd, folder, monkeypatch):
        self.server_home, self.folder, self.bin = sshd.folder / "owner", folder, folder / "bin"
        config = folder / "ssh_config"
        shared = (sshd.folder / "ssh_config").read_text().replace("BatchMode yes\n", "").replace("XDG_* ", "")
        config.write_text(
            f"Host stranger\nUserKnownHostsFile /dev/null\nHost *\nHostName 127.0.0.1\nUser owner\n{shared}"
        )
        # ssh finds its config by the account, not by HOME.
        script(self.bin / "ssh", f'exec {shutil.which("ssh")} -F {config} "$@"')
        script(self.server_home / ".local/bin/trialtop", f'exec {TRIALTOP} "$@"')
        script(self.server_home / ".ssh/rc", "printf 'Welcome {to} \\033[1mvm\\033[0m\\nno newline'")
        monkeypatch.setenv("PATH", f"{self.bin}:{os.environ['PATH']}")
        monkeypatch.chdir(folder)

    def serve(self, recorded, name="tb2"):
        return Path(shutil.copytree(CHECKOUT / "tests/recorded" / recorded, self.server_home / "jobs" / name))

    def pretend(self, name, body):
        """A program on the server, to name as its trialtop."""
        script(self.server_home / name, body)
        return f"~/{name}"

    def list_servers(self, *entries):
        def written(entry):
            pairs = (f"{key} = {json.dumps(value)}" for key, value in entry.items())
            return f"{{ {', '.join(pairs)} }}"

        settings = Path(os.environ["XDG_CONFIG_HOME"], "trialtop/settings.toml")
        settings.parent.mkdir(parents=True, exist_ok=True)
        settings.write_text(f"servers = [{', '.join(map(written, entries))}]")

    def run(self, *words, status=0, before=()):
        command = [*before, TRIALTOP, *map(str, words)]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120)
        assert done.returncode == status, f"{shlex.join(command)}\n{done.stdout}{done.stderr}"
        assert "Traceback" not in done.stderr
        return done

    def jobs(self, *paths, status=0):
        return json.loads(self.run("status", "--json", *paths, status=status).stdout)["jobs"]


def script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
