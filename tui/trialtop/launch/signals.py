"""Sends a job's Harbor its one SIGINT. Nothing here depends on a write."""

import contextlib
import time
from pathlib import Path

import msgspec

from trialtop.harbor import process as harbor_process
from trialtop.host.processes import ProcessId, alive
from trialtop.jobs.launch_files import Interrupt
from trialtop.jobs.state import SPARE_INTERRUPT_FILE, interrupt_file, last_interrupt, make_links_dir
from trialtop.jobs.store import locked, replace_file


def interrupt(job: Path, harbor: ProcessId) -> None:
    """The note that it leaves outlives Harbor, so that a job with no launch reads as cancelled too."""
    with contextlib.ExitStack() as lock:
        with contextlib.suppress(OSError):
            lock.enter_context(locked(make_links_dir()))
        sent = last_interrupt(job)
        if (sent and sent.harbor == harbor) or not alive(harbor):
            return
        for place in (interrupt_file(job), job / SPARE_INTERRUPT_FILE):
            with contextlib.suppress(OSError):
                replace_file(place, msgspec.json.encode(Interrupt(harbor, time.time())))
                break
        harbor_process.interrupt(harbor)
