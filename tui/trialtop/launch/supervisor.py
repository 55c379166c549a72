"""The detached process that owns a launch and applies its guards: `python -m trialtop.launch.supervisor FOLDER`."""

import contextlib
import fcntl
import os
import select
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from trialtop.analysis.holds import Streak, cap_reached, strictest
from trialtop.core.job import Job
from trialtop.core.text import safe, safe_line
from trialtop.core.trial import OUTCOMES
from trialtop.harbor.plugin.pipe import PIPE, notify
from trialtop.host.processes import identify
from trialtop.jobs.launch_files import Begin, Control
from trialtop.jobs.state import FILE_OF, LaunchState, load, read_launch
from trialtop.jobs.store import RESERVE, amend, save
from trialtop.launch import on_event
from trialtop.launch.guards.images import images_present
from trialtop.launch.guards.machine import MachineGuard, MachineWatch
from trialtop.launch.guards.spending import Spending
from trialtop.launch.job_run import JobRun

IDLE_SECONDS = 2.0  # between looks when nothing calls; the gate and every command do call
HURRIED_SECONDS = 0.25  # near the cost cap, since an agent in a container spends without calling
REST_SECONDS = 0.05
MOST_FAULTS = 50


class Supervisor:
    def __init__(self, launch: LaunchState, *, first: bool) -> None:
        self.folder, self.spec, self.control = launch.folder, launch.spec, launch.control
        docker = any(member.docker for member in self.spec.members)
        images_before = images_present() if first and docker else launch.status.images_before
        self._status = replace(launch.status, supervisor=identify(os.getpid()), images_before=images_before)
        self._runs = [JobRun(self, index, status) for index, status in enumerate(self._status.runs)]
        guard = MachineGuard(self.spec.members[0], {run.path: run.journal for run in self._runs}, images_before)
        self._machine = MachineWatch(guard, lambda: notify(self.folder))
        outside = [run.path for run in self._runs if run.member.copy_env]
        self._spending = Spending(self.spec.spent_before, self._status.key_offset, outside)
        self._counted_before = [run.status.counted_until for run in self._runs]
        self._counted: set[tuple[str | None, float]] = set()
        self._lock = threading.RLock()
        self._published = b""
        self._faults: set[str] = set()

    def run(self, begins: tuple[Begin, ...], pipe: int) -> None:
        self.publish()
        if not begins:
            self._tell("supervisor", "The supervisor had died. Another has taken over, with the same guards.")
        runs = self._working()
        threads = [
            threading.Thread(target=self._see_through, args=(run, begins[index] if begins else None), daemon=True)
            for index, run in enumerate(self._runs)
            if run.status.ended is None
        ]
        for thread in threads:
            thread.start()
        while self._working() and self.folder.exists():
            with self._surviving():
                self.look()
            time.sleep(REST_SECONDS)
            if select.select([pipe], [], [], self._interval())[0]:
                os.read(pipe, 65536)
        if self.folder.exists():
            refused = all(run.status.failure and not run.status.retries for run in runs)
            self._end(refused_resume=refused and any(begin.how == "resume" for begin in begins))

    def look(self) -> list[Job]:
        """Applies every guard. Trials that wait at the gate are answered once the machine has been looked at too."""
        with self._lock:
            before = self.control
            self.control = load(self.folder / FILE_OF[Control], Control) or self.control
            asked = [report.asked_at if run.status.began and (report := run.report()) else 0.0 for run in self._runs]
            jobs = [run.reader.refresh() for run in self._runs]
            for run, job in zip(self._runs, jobs, strict=True):
                run.job = job
            steps: tuple[Callable[[], None], ...] = (
                lambda: self._apply_caps(jobs),
                lambda: self._count_errors(jobs),
                lambda: self._look_at_machine(jobs, asked),
                self._set_holds,
            )
            for step in steps:
                with self._surviving():
                    step()
            self.publish()
            if self.control != before:
                for run in self._runs:
                    run.orders_changed.set()
            return jobs

    def publish(self) -> None:
        with self._lock, self._surviving():
            status = replace(
                self._status,
                spent=self._spending.spent,
                spent_from_key=self._spending.from_key,
                key_offset=self._spending.key_offset,
                disk_floor=self._machine.verdict.disk_floor,
            )
            if (content := msgspec.json.encode(status)) != self._published:
                save(self.folder, status)
                self._published = content

    def undisturbed(self) -> contextlib.AbstractContextManager[object]:
        return self._lock

    def may_spend(self) -> bool:
        return self.control.cancelled_at is None and not self._cap_reached()

    def _interval(self) -> float:
        if (cap := self.control.guards.max_cost) is None:
            return IDLE_SECONDS
        left = self._spending.seconds_to(cap, time.time() - self.spec.started)
        return 2 * HURRIED_SECONDS if left is None else min(max(left / 20, HURRIED_SECONDS), IDLE_SECONDS)

    def _working(self) -> list[JobRun]:
        return [run for run in self._runs if run.status.ended is None]

    def _see_through(self, run: JobRun, begin: Begin | None) -> None:
        try:
            run.see_through(begin)
        except Exception as error:
            self._log_fault()
            run.status.failure = safe_line(f"trialtop's supervisor failed: {error!r}. See {self.folder}")
        with self._surviving():
            # The last images are reaped, and the last kills marked, before the job is seen to end.
            self._machine.last_look(self.look(), self.control.guards)
        with self._lock:
            run.status.ended = time.time()
            self.publish()
        notify(self.folder)

    def _cap_reached(self) -> str:
        spending, elapsed = self._spending, time.time() - self.spec.started
        return cap_reached(self.control.guards, spending.spent, elapsed, by_key=spending.from_key)

    def _apply_caps(self, jobs: list[Job]) -> None:
        from_key = self._spending.from_key
        capped = self.control.guards.max_cost is not None
        self._spending.count(jobs, capped=capped, near_cap=self._interval() == HURRIED_SECONDS)
        if self._spending.from_key > from_key:
            self._tell("cost", "Some trials do not tell their cost, so the cap counts all that the key spends.")
        # A cap that the very last trial reaches has nothing left to save.
        work_left = any(not run.status.began or _unfinished(run.job) for run in self._working())
        # Harbor would go on paying for trials in a folder that is no job, and the cap would start from nothing.
        gone = any(run.status.began and not (run.path / "config.json").exists() for run in self._working())
        reason = "a job's folder was moved or deleted while it ran" if gone else work_left and self._cap_reached()
        if self.control.cancelled_at is None and reason:
            now = time.time()
            self.control = replace(self.control, cancelled_at=now, cancel_reason=reason)
            self._tell("cancel", f"Cancelling: {reason}.")
            amend(self.folder, lambda control: replace(control, cancelled_at=now, cancel_reason=reason))

    def _count_errors(self, jobs: list[Job]) -> None:
        limit = self.control.guards.max_error_streak
        for run, job, before in zip(self._runs, jobs, self._counted_before, strict=True):
            status, since = run.status, max(before, self.spec.started)
            ended = [(trial.finished or 0, trial) for trial in job.trials if trial.state in OUTCOMES]
            new = [(at, trial) for at, trial in ended if at > since and (trial.name, at) not in self._counted]
            for at, trial in sorted(new, key=lambda pair: pair[0]):
                self._counted.add((trial.name, at))
                status.counted_until = max(status.counted_until, at)
                status.streak = status.streak.after(trial, limit, time.time())
            if status.streak.tripped is not None and (not limit or self.control.went_on > status.streak.tripped):
                status.streak = Streak()

    def _look_at_machine(self, jobs: list[Job], asked: list[float]) -> None:
        for run, at in zip(self._runs, self._machine.poll(jobs, self.control.guards, asked), strict=False):
            run.status.seen = max(run.status.seen, at)

    def _set_holds(self) -> None:
        for run in self._working():
            # A guard that has no trial to hold back has nothing to say.
            matters = run.status.hold or (run.status.seen and run.job and run.job.counts.pending)
            holds = (run.status.streak.hold(time.time()), self._spending.hold, self._machine.verdict.hold)
            run.status.hold = strictest(*holds) if matters else None
        if not self._working() or self.control.cancelled_at is not None:
            return
        hold = strictest(*(run.status.hold for run in self._working()))
        # Trying one trial after errors is part of the same wait, but a disk that no longer lets one run is news.
        kind = "" if hold is None else hold.kind if hold.kind == "errors" else f"{hold.kind} {hold.allow}"
        if kind != self._status.announced:
            self._status = replace(self._status, announced=kind)
            self.publish()
            if hold:
                self._announce("held", f"New trials are held: {hold.reason}.")
            else:
                self._announce("released", "Trials start again.")

    def _end(self, *, refused_resume: bool) -> None:
        (self.folder / RESERVE).unlink(missing_ok=True)
        self.publish()
        told = []
        for run in self._runs:
            job = run.reader.refresh()
            counts = ", ".join(f"{n} {state}" for state, n in job.counts.by_state.items())
            told.append(f"{job.name} is {job.state}: {run.status.failure.rstrip('.') or counts or 'no trial ran'}.")
        reason = self.control.cancel_reason
        # The user waits for a resume to be accepted, and the command may power the machine off under them.
        say = self._tell if refused_resume else self._announce
        say("ended", " ".join([*([f"{reason[0].upper()}{reason[1:]}."] if reason else []), *told]))

    def _announce(self, event: str, message: str) -> None:
        self._tell(event, message)
        if command := self.control.guards.on_event:
            jobs = [run.reader.refresh() for run in self._runs]
            threading.Thread(target=self._run_command, args=(command, event, message, jobs), daemon=False).start()

    def _run_command(self, command: str, event: str, message: str, jobs: list[Job]) -> None:
        with self._surviving():
            if problem := on_event.run_command(command, self.spec.cwd, self.folder, event, message, jobs):
                self._tell("on-event", problem)

    def _tell(self, kind: str, message: str) -> None:
        for run in self._runs:
            run.journal.event(kind, message)

    @contextlib.contextmanager
    def _surviving(self) -> Iterator[None]:
        """One guard's fault must not end the others."""
        try:
            yield
        except Exception:
            self._log_fault()

    def _log_fault(self) -> None:
        fault = safe(traceback.format_exc())
        if fault not in self._faults and len(self._faults) < MOST_FAULTS:
            self._faults.add(fault)
            with contextlib.suppress(OSError), (self.folder / "supervisor.log").open("a") as log:
                log.write(fault)


def _unfinished(job: Job | None) -> bool:
    return job is None or bool(job.counts.pending or job.counts.running)


def main(folder: Path) -> None:
    # Harbor inherits a SIGINT that is ignored, but not one that is handled.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    begins = msgspec.json.decode(sys.stdin.buffer.read() or b"[]", type=tuple[Begin, ...])
    pipe = os.open(folder / PIPE, os.O_RDWR)
    try:
        fcntl.flock(pipe, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return  # the gates of a grid each start one
    launch = read_launch(folder)
    if launch and any(run.ended is None for run in launch.status.runs):
        Supervisor(launch, first=bool(begins)).run(begins, pipe)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
