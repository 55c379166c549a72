"""A named pipe that notifies the supervisor. The gate uses it too, so it needs only the standard library."""

import os
from pathlib import Path

PIPE = "wake"
LAUNCH_VARIABLE = "TRIALTOP_LAUNCH"  # tells the gate its launch's folder
MEMBER_VARIABLE = "TRIALTOP_MEMBER"  # and which of the launch's jobs it guards


def notify(launch_folder: Path, *, really: bool = True) -> bool:
    """Says whether a supervisor listens; with `really` false, does only that."""
    try:
        pipe = os.open(launch_folder / PIPE, os.O_WRONLY | os.O_NONBLOCK)
    except OSError:
        return False
    try:
        if really:
            os.write(pipe, b".")
    except OSError:
        pass  # full of earlier calls, or its reader has just left
    finally:
        os.close(pipe)
    return True
