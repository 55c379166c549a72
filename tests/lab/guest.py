"""A user who is not root but may use Docker. The account exists only in its commands' own mount namespaces."""

import grp
import os
import shlex
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from tests.lab.account import CHECKOUT

GUEST_ID = 64123


def become_guest(folder, patch):
    """Give the guest `folder` and the test's home. Returns the words that run a command as that user."""
    if os.geteuid():
        pytest.skip("Only root can become another user")
    home = Path.home()
    passwd = home / "passwd"
    passwd.write_text(f"root:x:0:0::/root:/bin/sh\nguest:x:{GUEST_ID}:{GUEST_ID}::{home}:/bin/sh\n")
    if engines_own := os.environ.get("DOCKER_CONFIG"):  # the client writes in this folder
        (home / ".docker").mkdir()
        (home / ".docker/cli-plugins").symlink_to(Path(engines_own, "cli-plugins"))
        patch.delenv("DOCKER_CONFIG")
    subprocess.run(["chown", "-R", f"{GUEST_ID}:{GUEST_ID}", folder, home], check=True)
    script = [
        shlex.join(["mount", "--bind", str(passwd), "/etc/passwd"]),
        *_open_up(sys.base_prefix, sys.prefix, CHECKOUT, folder, home),
        f'exec setpriv --reuid {GUEST_ID} --regid {GUEST_ID} --groups {grp.getgrnam("docker").gr_gid} "$@"',
    ]
    return ("unshare", "--mount", "sh", "-ec", "\n".join(script), "guest")


def _open_up(*needed):
    """These may lie under a folder that is closed to others. An empty one, with only them in it, takes its place."""
    paths = sorted({Path(path).resolve() for path in needed})
    closed = {path: gate for path in paths if (gate := _first_closed_parent(path))}
    held = list(enumerate((shlex.quote(str(path)) for path in closed), 3))
    yield from (f"exec {fd}<{path}" for fd, path in held)
    yield from (f"mount -t tmpfs -o mode=755 none {shlex.quote(str(gate))}" for gate in set(closed.values()))
    for fd, path in held:
        yield f"(umask 022; mkdir -p {path}); mount --no-canonicalize --bind /proc/self/fd/{fd} {path}; exec {fd}<&-"


def _first_closed_parent(path):
    return next((parent for parent in reversed(path.parents) if not parent.stat().st_mode & stat.S_IXOTH), None)
