"""Sees one job of a launch through: its Harbor, the tidying after it, and its retries."""

import contextlib
import os
import signal
import subprocess
import threading
import time
from pathlib import Path
from typing import Protocol

import msgspec
from msgspec.structs import replace

from trialtop.analysis.holds import is_provider_or_host_error
from trialtop.core import units
from trialtop.core.errors import Refusal
from trialtop.core.job import Job
from trialtop.core.record import LaunchRecord, Replaced
from trialtop.core.run_spec import parse_args
from trialtop.core.text import safe_line
from trialtop.core.trial import Cause
from trialtop.harbor import process as harbor_process
from trialtop.harbor.output import asked_variables, asks_something, read_output, why_it_left
from trialtop.harbor.plugin.pipe import notify
from trialtop.harbor.variables import saved_variables
from trialtop.host.processes import alive, environment_of, identify
from trialtop.jobs import archive
from trialtop.jobs.job import JobReader
from trialtop.jobs.journal import Journal
from trialtop.jobs.launch_files import Begin, Control, GateReport, RunStatus, Spec
from trialtop.jobs.record import FILE_OF
from trialtop.jobs.state import load
from trialtop.jobs.store import locked_if_there, replace_file
from trialtop.launch.leftovers import stop_spending, tidy_up
from trialtop.sandboxes import sandboxes_for

COOLING_SECONDS = 10.0  # before a retry that would meet the provider's fault again at once; grows with each retry
GUARD_PATIENCE = 300.0  # nobody is there to force a guard's cancel


class Guardian(Protocol):
    """The supervisor, as a job sees it."""

    folder: Path
    spec: Spec
    control: Control

    def look(self) -> list[Job]: ...
    def publish(self) -> None: ...
    def undisturbed(self) -> contextlib.AbstractContextManager[object]: ...
    def may_spend(self) -> bool: ...


class JobRun:
    def __init__(self, guardian: Guardian, index: int, status: RunStatus) -> None:
        self.member = guardian.spec.members[index]
        self.path = Path(self.member.path)
        self.status = status
        self.journal = Journal(self.path)
        self.reader = JobReader(
            self.path, guardian.spec.scoring, sandboxes_for() if self.member.docker else None, steps=False
        )
        self.job: Job | None = None  # as the guards last saw it
        self.orders_changed = threading.Event()
        self._guardian, self._index = guardian, index
        self._output = guardian.folder / f"harbor-{index}.log"
        self._report_file = guardian.folder / f"gate-{index}.json"
        self._environment: dict[str, str] | None = None
        self._child: subprocess.Popen[bytes] | None = None
        self._cut_off: set[str] = set()

    def report(self) -> GateReport | None:
        return load(self._report_file, GateReport)

    def see_through(self, begin: Begin | None) -> None:
        """With no `begin`, it takes over from a supervisor that died."""
        if begin is None:
            self._adopt()
        else:
            self._environment = harbor_process.arm_environment(self.member, os.environ)
        finished = self._one_round(begin)
        while finished and (again := self._next_retry()):
            finished = self._one_round(Begin("resume", replace=again))

    def _adopt(self) -> None:
        """The keys for a retry are nowhere but in Harbor's own environment."""
        if self.status.harbor and alive(self.status.harbor):
            with contextlib.suppress(OSError):
                self._environment = environment_of(self.status.harbor.pid)
        elif len(self._guardian.spec.members) == 1:
            self._environment = dict(os.environ)

    def _one_round(self, begin: Begin | None) -> bool:
        """Says whether Harbor finished the job."""
        try:
            if begin:
                self._start(begin)
        except (OSError, Refusal) as error:
            self.status.failure = safe_line(f"Harbor was not started: {error}")
        self._follow()
        self._heed_gate()
        report, printed = self.report(), read_output(self._output)
        with contextlib.suppress(OSError):
            replace_file(self._output, printed.encode())  # now without any key
        exit_status = self._reap()
        if report and report.finished:
            return True
        cancelled = self._guardian.control.cancelled_at is not None or exit_status == 130
        if not self.status.began:
            if not cancelled and not self.status.failure:
                self.status.failure = why_it_left(printed, exit_status)
            self.status.cancelled |= cancelled
            self._undo()
            return False
        self.status.cancelled = cancelled
        if not cancelled:
            self.journal.event("died", f"The job died. {why_it_left(printed, exit_status)}")
        if self.member.docker:
            with locked_if_there(self.path):
                freed = tidy_up(self.path)
            if freed.removed:
                self.journal.event("cleaned", f"Stopped what Harbor left running. {freed.description}")
        return False

    def _start(self, begin: Begin) -> None:
        assert self._environment is not None
        environment, args = self._environment, ("run", *harbor_process.with_gate(begin.args))
        with self._guardian.undisturbed():
            self._report_file.unlink(missing_ok=True)
            self.status.began = False
        if begin.how == "resume":
            self._make_way(begin.replace)
            environment = saved_variables(self.member, environment)
            # With a filter that matches nothing, Harbor deletes no trial that has a result.
            args = ("job", "resume", "-p", str(self.path), "-f", "NoSuchError")
            args += harbor_process.with_gate(self.member.plugin_args)
        environment = harbor_process.gate_environment(environment, self._guardian.folder, self._index)
        command = [self._guardian.spec.harbor, *args]
        self._child = harbor_process.spawn(command, self.member.cwd, environment, self._output)
        self.status.harbor = identify(self._child.pid)
        self._guardian.publish()

    def _make_way(self, trials: tuple[Replaced, ...]) -> None:
        if self.member.docker:
            tidy_up(self.path)  # once a trial's folder is gone, nothing says whose its container is
        self.status.archive = archive.pack(self.path, trials).name
        self._guardian.publish()
        with self._guardian.undisturbed():  # or the cap would count these trials twice
            archive.clear(self.path, trials)

    def _follow(self) -> None:
        signalled = None
        while (harbor := self.status.harbor) and alive(harbor):
            self.orders_changed.clear()
            control = self._guardian.control
            if control.cancelled_at is not None and signalled != harbor:
                signalled = harbor
                with contextlib.suppress(OSError):
                    harbor_process.interrupt(self.path, harbor, self._guardian.folder)
                self._close_input()
            if control.cancel_reason and time.time() - (control.cancelled_at or 0) > GUARD_PATIENCE:
                harbor_process.kill(harbor)
            if not self.status.began:
                self._heed_gate()
                self._answer(control.consent)
            elif self.member.docker and self.job and (signalled or control.stop):
                self._cut_off |= stop_spending(self.job, None if signalled else control.stop, done=self._cut_off)
            self.orders_changed.wait(0.5 if self.status.began else 0.2)

    def _heed_gate(self) -> None:
        if self.status.began or not (report := self.report()):
            return
        # Behind a wrapper script, Harbor is not the process that we started.
        self.status.harbor = identify(report.pid) or self.status.harbor
        self.status.concurrency = report.concurrency
        self._close_input()
        if report.asked_at or report.finished:
            if not self.status.retries:
                self.journal.event(*(("resumed", "Resumed.") if self.status.archive else ("started", "Started.")))
            kept, self.status.archive = self.status.archive, None
            with contextlib.suppress(OSError):
                record = _completed(self.member.record, self._guardian.folder.name, report.sweep_tasks)
                replace_file(self.path / FILE_OF[LaunchRecord], msgspec.json.encode(record))
                if kept:
                    archive.drop_if_needless(self.path / kept)
            self.status.began, self.status.cancelled = True, False
        notify(self._guardian.folder)

    def _answer(self, consent: bool | None) -> None:
        if not (self._child and self._child.stdin and not self._child.stdin.closed):
            return
        printed = read_output(self._output)
        names = asked_variables(printed)
        if names and consent is not None:
            if not consent:
                self.status.failure = (
                    f"The tasks want these variables of yours, and had no consent: {', '.join(names)}. "
                    "To hand them over, run it again and answer yes, or add --yes."
                )
            with contextlib.suppress(OSError):
                self._child.stdin.write(b"y\n" if consent else b"n\n")
            self._close_input()
        elif names != self.status.asking:
            self.status.asking = names
            self._guardian.publish()
        elif not names and asks_something(printed):
            self._close_input()  # Harbor then leaves, with its question as the reason

    def _close_input(self) -> None:
        self.status.asking = ()
        if self._child and self._child.stdin:
            self._child.stdin.close()

    def _reap(self) -> int | None:
        child, self._child = self._child, None
        with contextlib.suppress(subprocess.TimeoutExpired):
            if child and child.wait(5) < 0:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)  # its `docker compose` could still start a container
        return child.returncode if child else None

    def _undo(self) -> None:
        """Harbor never accepted the job, so put back what was there before."""
        with self._guardian.undisturbed():
            if self.status.archive:
                archive.restore(self.path / self.status.archive)
                self.status.archive = None
                if self.status.failure:
                    self.journal.event("failed", f"The resume failed, and the job is as it was. {self.status.failure}")
            elif self.path.is_dir() and all(_says_nothing(entry) for entry in self.path.iterdir()):
                for entry in self.path.iterdir():
                    entry.unlink()
                self.path.rmdir()  # which frees its name

    def _next_retry(self) -> tuple[Replaced, ...]:
        status, guardian = self.status, self._guardian
        trials = [trial for trial in guardian.look()[self._index].trials if trial.finished]
        again = [trial for trial in trials if is_provider_or_host_error(trial)]
        allowed = status.retries < guardian.control.guards.auto_retry and guardian.may_spend()
        if not again or not allowed or self._environment is None:
            return ()
        last = max(trials, key=lambda trial: trial.finished or 0).diagnosis
        cool = last is not None and last.cause is Cause.PROVIDER and status.streak.tripped is None
        status.retries += 1
        # The gate does the waiting, since only a running Harbor can replace a supervisor that dies.
        status.not_before = time.time() + (COOLING_SECONDS * status.retries if cool else 0)
        at_once = min(filter(None, (status.limit, guardian.control.limit, status.concurrency)), default=1)
        status.limit = max(1, at_once // 2)
        self.journal.event(
            "retry",
            f"Retry {status.retries} of {guardian.control.guards.auto_retry}: "
            f"{units.plural(len(again), 'trial')} with a provider or host error, {status.limit} at once.",
        )
        return tuple(map(archive.replacement, again))


def _completed(record: LaunchRecord, launch: str, sweep_tasks: int | None) -> LaunchRecord:
    if sweep_tasks:
        args = parse_args(record.harbor_args)
        tasks = min(sweep_tasks, args.number("-l") or sweep_tasks)
        record = replace(record, sweep_trials=tasks * args.attempts * max(1, len(args.all("-m"))))
    return replace(record, launch=launch)


def _says_nothing(entry: Path) -> bool:
    return entry.name == "job.log" or entry.name in FILE_OF.values()
