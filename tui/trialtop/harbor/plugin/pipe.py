"""A named pipe that calls the supervisor. It needs no room on the disk."""

import contextlib
import os
from pathlib import Path

PIPE = "wake"  # its name in every released launch folder
LOOK, CANCEL = b".", b"c"  # what can be sent
LAUNCH_VARIABLE = "TRIALTOP_LAUNCH"  # tells the gate its launch's folder
JOB_VARIABLE = "TRIALTOP_LAUNCH_JOB"  # and the index of its job in that launch


def notify(launch_folder: Path, message: bytes = LOOK) -> bool:
    """Says whether a supervisor listens; with an empty `message`, does only that."""
    try:
        pipe = os.open(launch_folder / PIPE, os.O_WRONLY | os.O_NONBLOCK)
    except OSError:
        return False
    with contextlib.suppress(OSError):  # full of earlier calls, or its reader has just left
        os.write(pipe, message)
    os.close(pipe)
    return True


def drain(pipe: int) -> bytes:
    """All that was sent since the supervisor last looked."""
    try:
        return os.read(pipe, 65536)
    except BlockingIOError:
        return b""
