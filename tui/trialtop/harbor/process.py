"""Starts and signals one Harbor."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path

import msgspec

from trialtop.core.run_spec import parse_args
from trialtop.harbor.plugin.pipe import LAUNCH_VARIABLE, MEMBER_VARIABLE
from trialtop.host.processes import alive, ignores_sigint
from trialtop.jobs.launch_files import Interrupt, Member, ProcessId
from trialtop.jobs.state import interrupt_file, load, make_links_dir
from trialtop.jobs.store import locked, replace_file, with_reserve

GATE = "trialtop.harbor.plugin.gate:Gate"
PLUGINS = "plugins"  # in a launch's folder: holds a link to this package, and so nothing else of our environment


def with_gate(args: tuple[str, ...]) -> tuple[str, ...]:
    """Harbor refuses `--pk` beside two plugins, so there the gate takes the user's plugin's place and attaches it."""
    parsed = parse_args(args)
    plugins = parsed.all("--plugin")
    if parsed.has("--pk") and len(plugins) == 1:
        return parsed.set("--plugin", GATE).plus("--pk", f"trialtop_wraps={plugins[0]}").words
    return parsed.plus("--plugin", GATE).words


def arm_environment(member: Member, base: Mapping[str, str]) -> dict[str, str]:
    """`base` with only this arm's own key."""
    gone = {*member.unset_env, *(name for name, _ in member.copy_env)}
    copied = {name: base[source] for name, source in member.copy_env if source in base}
    return {name: value for name, value in base.items() if name not in gone} | copied


def gate_environment(base: Mapping[str, str], launch_folder: Path, index: int) -> dict[str, str]:
    paths = [str(launch_folder / PLUGINS), *filter(None, base.get("PYTHONPATH", "").split(os.pathsep))]
    return dict(base) | {
        "PYTHONPATH": os.pathsep.join(dict.fromkeys(paths)),
        LAUNCH_VARIABLE: str(launch_folder),
        MEMBER_VARIABLE: str(index),
        # Typer's own tracebacks can print local variables, and Rich cuts long names short at 80 columns.
        "TYPER_STANDARD_TRACEBACK": "1",
        "_TYPER_STANDARD_TRACEBACK": "1",
        "COLUMNS": "400",
    }


def spawn(command: list[str], cwd: str, environment: dict[str, str], output: Path) -> subprocess.Popen[bytes]:
    """Its output goes to a file: a pipe would break, and end Harbor, if the supervisor died."""
    with output.open("wb") as file:
        return subprocess.Popen(
            command,
            bufsize=0,
            cwd=cwd,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=file,
            stderr=file,
            start_new_session=True,
        )


def interrupt(job: Path, harbor: ProcessId, launch_folder: Path | None = None) -> None:
    """Once for each Harbor, whoever asks and however often: a second SIGINT would make it leak its containers."""
    with locked(make_links_dir()):
        sent = load(interrupt_file(job), Interrupt)
        if (sent and sent.harbor == harbor) or not alive(harbor):
            return
        note = msgspec.json.encode(Interrupt(harbor, time.time()))
        try:
            with_reserve(launch_folder, lambda: replace_file(interrupt_file(job), note))
        finally:
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                # `harbor run` takes SIGTERM as it does SIGINT.
                os.kill(harbor.pid, signal.SIGTERM if ignores_sigint(harbor.pid) else signal.SIGINT)


def kill(harbor: ProcessId) -> None:
    if alive(harbor):
        with contextlib.suppress(ProcessLookupError):
            os.kill(harbor.pid, signal.SIGKILL)
