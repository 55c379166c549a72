"""A real sshd on loopback. Its accounts exist only in its own mount namespace, so the machine gains none."""

import grp
import os
import shlex
import socket
import stat
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tests.lab.account import CHECKOUT, MARK
from tests.lab.waiting import wait_until
from tests.terminal import Terminal

SSHD = "/usr/sbin/sshd"
GUEST_ID = 64123
SENT = f"{MARK} XDG_* OPENROUTER_* DOCKER_HOST PYTHONPATH HARBOR_* LITELLM_* LANG LC_* NO_COLOR COLORTERM"


class SshServer:
    """`owner` is root. `guest` is not, and `operator` is a guest who may use Docker."""

    def __init__(self, folder):
        self.folder = folder
        self.guest_home = folder / "guest"
        self.guest_home.mkdir()
        os.chown(self.guest_home, GUEST_ID, GUEST_ID)
        for name in ("host", "client"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        self._write_files()
        with open(folder / "log", "w") as log:
            self._process = subprocess.Popen(["unshare", "--mount", "sh", "-ec", self._script()], stderr=log)
        wait_until(lambda: "Server listening" in self._log() or self._process.poll(), "sshd")
        assert self._process.poll() is None, self._log()

    def close(self):
        self._process.terminate()
        self._process.wait()

    def terminal(self, command, user="owner", size=(120, 40), env=None):
        return Terminal(self._ssh(command, user, "-t"), size, env)

    def run(self, command, user="owner"):
        """With no terminal, as `ssh HOST COMMAND` does."""
        return subprocess.run(self._ssh(command, user, "-T"), stdin=subprocess.DEVNULL, capture_output=True, text=True)

    def _ssh(self, command, user, flag):
        line = shlex.join(map(str, command))
        if user != "owner":  # the test's own folders are closed to a guest
            line = f"env -u XDG_CONFIG_HOME -u XDG_STATE_HOME -u XDG_CACHE_HOME {line}"
        return ["ssh", "-F", self.folder / "ssh_config", flag, f"{user}@127.0.0.1", line]

    def _log(self):
        return (self.folder / "log").read_text()

    def _write_files(self):
        folder, docker_group = self.folder, GUEST_ID
        with suppress(KeyError):
            docker_group = grp.getgrnam("docker").gr_gid
        (folder / "owner").mkdir()
        files = {
            "passwd": f"root:x:0:0::/:/bin/false\nsshd:x:65534:65534::/:/bin/false\n"
            f"owner:*:0:0::{folder}/owner:/bin/sh\n"
            f"guest:*:{GUEST_ID}:{GUEST_ID}::{self.guest_home}:/bin/sh\n"
            f"operator:*:{GUEST_ID}:{docker_group}::{self.guest_home}:/bin/sh\n",
            "sshd_config": f"ListenAddress 127.0.0.1:{self._port}\nHostKey {folder}/host\nPidFile none\n"
            f"AuthorizedKeysFile {folder}/client.pub\nAuthenticationMethods publickey\nStrictModes no\n"
            f"AllowUsers owner guest operator\nPrintLastLog no\nAcceptEnv {SENT}\n",
            "known_hosts": f"[127.0.0.1]:{self._port} {(folder / 'host.pub').read_text()}",
            "ssh_config": f"Port {self._port}\nIdentityFile {folder}/client\nIdentitiesOnly yes\nIdentityAgent none\n"
            f"UserKnownHostsFile {folder}/known_hosts\nBatchMode yes\nLogLevel ERROR\nSendEnv {SENT}\n"
            "KexAlgorithms curve25519-sha256\n",
        }
        for name, text in files.items():
            (folder / name).write_text(text)

    def _script(self):
        """Python and the checkout may be under root's home: a guest gets an empty folder there with only those."""
        needed = sorted({Path(path).resolve() for path in (sys.base_prefix, sys.prefix, CHECKOUT)})
        closed = {path: gate for path in needed if (gate := _first_closed_parent(path))}
        commands = [
            ("mount", "--bind", self.folder / "passwd", "/etc/passwd"),
            ("mount", "-t", "tmpfs", "none", "/run"),
        ]
        for number, path in enumerate(closed):
            commands += [("mkdir", f"/run/{number}"), ("mount", "--bind", path, f"/run/{number}")]
        commands += [("mount", "-t", "tmpfs", "-o", "mode=755", "none", gate) for gate in set(closed.values())]
        for number, path in enumerate(closed):
            commands += [("mkdir", "-p", path), ("mount", "--bind", f"/run/{number}", path)]
        commands += [("mkdir", "/run/sshd"), ("exec", SSHD, "-D", "-e", "-f", self.folder / "sshd_config")]
        return "umask 022\n" + "\n".join(shlex.join(map(str, command)) for command in commands)


def _first_closed_parent(path):
    return next((parent for parent in reversed(path.parents) if not parent.stat().st_mode & stat.S_IXOTH), None)
