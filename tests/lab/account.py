"""A user account of a test's own: no key, settings or Docker of the person who runs the tests can be reached."""

import os
import re
import socket
import sys
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

REAL_ENVIRONMENT = dict(os.environ)
CHECKOUT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
MARK = "LAB_TEST_ID"
# All that a test inherits. Harbor's agents take keys and addresses from too many variables to list those instead.
KEPT = re.compile(r"CI|LANG|LC_\w+|LD_LIBRARY_PATH|SHELL|TERM|TZ|UPDATE_SNAPSHOTS|USER|(PYTHON|PYTEST_|TRIALTOP_)\w+")
# Before a command that cleans, which any other Harbor on the machine would rightly hold back. It needs root.
ALONE = ("unshare", "--pid", "--mount-proc", "--kill-child")


@contextmanager
def private_account(home):
    with pytest.MonkeyPatch.context() as patch, socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))  # ours, and never listening
        nowhere = f"http://127.0.0.1:{closed_port.getsockname()[1]}"
        for name in list(os.environ):
            if not KEPT.fullmatch(name):
                patch.delenv(name)
        (home / "tmp").mkdir()
        mark = uuid.uuid4().hex
        for name, value in {
            MARK: mark,
            "HOME": home,
            "TMPDIR": home / "tmp",
            "XDG_CONFIG_HOME": home / ".config",
            "XDG_STATE_HOME": home / ".local/state",
            "XDG_CACHE_HOME": home / ".cache",
            "PATH": f"{BIN}:{REAL_ENVIRONMENT['PATH']}",
            "DOCKER_HOST": f"unix://{home}/none.sock",
            "OPENROUTER_API_BASE": f"{nowhere}/api/v1",
            "HARBOR_SUPABASE_URL": nowhere,  # Harbor's registry of datasets
            "HARBOR_TELEMETRY": "0",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        }.items():
            patch.setenv(name, str(value))
        older = set(psutil.pids())
        try:
            yield patch
        finally:
            # Again until none is left, since the gate replaces a killed supervisor.
            while processes := own_processes(mark, older):
                for process in processes:
                    with suppress(psutil.NoSuchProcess):
                        process.kill()


def own_processes(mark=None, older=()):
    """The processes that this test started, detached ones too: they alone inherit its mark."""
    return list(filter(None, (own_process(pid, mark) for pid in set(psutil.pids()).difference(older))))


def own_process(pid, mark=None):
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        return process if process.environ().get(MARK) == (mark or os.environ[MARK]) else None
