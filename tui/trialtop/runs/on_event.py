"""Runs the user's `--on-event` command."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import msgspec

from trialtop.model import units
from trialtop.model.job import Job, job_status
from trialtop.runs.wake import LAUNCH_VARIABLE, MEMBER_VARIABLE

LONGEST = 600.0  # seconds


def run_command(command: str, cwd: str, event: str, message: str, jobs: Sequence[Job]) -> str:
    """Returns what went wrong, or "". The facts never become part of the command."""
    facts = {"schema": 1, "event": event, "message": message, "jobs": [job_status(job) for job in jobs]}
    environment = {name: value for name, value in os.environ.items() if name not in (LAUNCH_VARIABLE, MEMBER_VARIABLE)}
    # Not a pipe, which something that the command leaves in the background would keep open.
    with tempfile.TemporaryFile() as complaints:
        process = subprocess.Popen(
            command,
            shell=True,
            cwd=cwd if os.path.isdir(cwd) else Path.home(),
            env=environment | {"TRIALTOP_EVENT": event},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=complaints,
            start_new_session=True,
        )
        try:
            process.communicate(msgspec.json.encode(facts) + b"\n", timeout=LONGEST)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            return f"The --on-event command was stopped after {units.duration(LONGEST)}."
        complaints.seek(0)
        said = complaints.read(1000).decode(errors="replace")
    return f"The --on-event command ended with status {process.returncode}. {said}" if process.returncode else ""
