"""Spreads long work over several cores, in forked processes."""

import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import cast

MOST_CORES = 4


def usable_cores() -> int:
    """One in a process that has threads, since a fork of it may hang."""
    return min(os.cpu_count() or 1, MOST_CORES) if threading.active_count() == 1 else 1


def forked[T](work: Callable[[], T]) -> Callable[[], T]:
    """Begins the work, and returns what waits for the result. If the other process fails, that does the work itself."""
    import multiprocessing  # few commands fork, and the others start sooner without it

    def deliver() -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        receiver.close()  # so that sending fails if the parent has died
        with suppress(Exception):  # the parent will meet it too, and report it
            sender.send(work())

    def result() -> T:
        with receiver, suppress(EOFError, OSError):
            value = cast(T, receiver.recv())
            process.join()
            return value
        return work()

    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(target=deliver, daemon=True)
    with sender, suppress(OSError):
        process.start()
    return result
