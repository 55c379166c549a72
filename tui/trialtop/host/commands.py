"""Runs the machine's own programs."""

import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

CANNOT_RUN = (126, 127)  # as a shell exits
_SECONDS = 20


def ask(*command: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", timeout=_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise TimeoutError(f"{command[0]} did not answer.") from None


@contextmanager
def leaving_ctrl_c() -> Iterator[None]:
    """To a program that has taken over the terminal. It would inherit a SIGINT that is ignored, so ours is handled."""
    before = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
