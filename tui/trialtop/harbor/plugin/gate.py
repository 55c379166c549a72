"""The Harbor plugin that holds trials before they start, stops a single trial, and replaces a dead supervisor.

It runs in Harbor's Python, so it imports only the standard library and Harbor. No fault of its own may end the job.
"""

import asyncio
import contextlib
import json
import logging
import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from trialtop.harbor.plugin.ledger import CURRENT_TRIAL, Ledger, append_line
from trialtop.harbor.plugin.pipe import LAUNCH_VARIABLE, MEMBER_VARIABLE, notify

PATIENCE = 60.0  # how long a trial waits for the guards to look before it goes without them
RESTART_SECONDS = 5.0
PHASE_AFTER = {"AGENT_START": "agent", "VERIFICATION_START": "verifier"}

_log = logging.getLogger("harbor.utils.logger.trialtop")  # under the logger that writes job.log
_faults: set[str] = set()


@contextlib.contextmanager
def _harmless() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if repr(error) not in _faults:
            _faults.add(repr(error))
            _log.warning("trialtop's gate met a fault and goes on: %r", error)


class Gate:
    def __init__(self, trialtop_wraps: str | None = None, **options: Any) -> None:
        self._wraps = trialtop_wraps
        self._options = {name.removeprefix(f"{trialtop_wraps}."): value for name, value in options.items()}
        self._wrapped: Any = None
        self._keeper: _Keeper | None = None

    async def on_job_start(self, job: Any) -> None:
        if LAUNCH_VARIABLE in os.environ:
            with _harmless():
                self._keeper = _Keeper(job, Path(os.environ[LAUNCH_VARIABLE]), int(os.environ[MEMBER_VARIABLE]))
        if self._keeper and self._keeper.cancelled:
            # A SIGINT that comes while Harbor is still importing can be lost.
            raise SystemExit(130)
        if self._keeper and self._keeper.sizes_sweep():
            with _harmless():
                self._keeper.report(sweep_tasks=await asyncio.wait_for(_count_tasks(job.config), 30))
        if self._wraps:
            from harbor.cli.job_plugins import attach_job_plugin

            self._wrapped = await attach_job_plugin(job, self._wraps, kwargs=self._options)

    async def on_job_end(self, job_result: Any) -> None:
        if self._keeper:
            self._keeper.report(finished=True)
        if self._wrapped:
            await self._wrapped.on_job_end(job_result)


class _Keeper:
    def __init__(self, job: Any, folder: Path, member: int) -> None:
        from harbor.trial.hooks import TrialEvent

        self._job_dir = Path(job.job_dir).absolute()
        self._folder, self._member = folder, member
        self._report = {"format": 1, "pid": os.getpid(), "concurrency": job.config.n_concurrent_trials}
        self._control: dict[str, Any] = {}
        self._status: dict[str, Any] = {}
        self._waiting: dict[str, tuple[float, asyncio.Task[Any], asyncio.Event]] = {}
        self._running: dict[str, asyncio.Task[Any]] = {}
        self._results: dict[str, Any] = {}  # of each trial's latest attempt
        self._stopped: set[str] = set()
        self._supervisor: subprocess.Popen[bytes] | None = None
        self._restart_due = 0.0
        self._ledger = Ledger(self._job_dir, self._after_call)
        self._changed = asyncio.Event()

        job.add_hook(TrialEvent.START, self._on_start)
        job.add_hook(TrialEvent.END, self._on_end)
        for name in PHASE_AFTER:
            job.add_hook(TrialEvent[name], self._on_phase)
        with _harmless():
            self._wrap_trials(job._trial_queue)
        self.report()
        self._read_orders()
        self._watcher = asyncio.create_task(self._watch())

    @property
    def cancelled(self) -> bool:
        return self._control.get("cancelled_at") is not None

    def sizes_sweep(self) -> bool:
        """Whether the job is a sample of a dataset whose size only Harbor knows."""
        with _harmless():
            record = self._spec()["members"][self._member]["record"]
            return bool(record["sample"] and not record["sweep_trials"])
        return False

    def report(self, **news: object) -> None:
        with _harmless():
            self._report |= news
            draft = self._folder / f".gate-{self._member}.new"
            draft.write_text(json.dumps(self._report))
            draft.replace(self._folder / f"gate-{self._member}.json")
        notify(self._folder)

    async def _on_start(self, event: Any) -> None:
        name, task, admitted = event.trial_name, asyncio.current_task(), asyncio.Event()
        assert task is not None
        if task.cancelling():
            # Harbor's teardown swallowed the cancellation, and its own `-r` now tries the trial again.
            raise asyncio.CancelledError
        CURRENT_TRIAL.set(name)
        with _harmless():
            if name in self._results:
                self._mark(name, "retried", cost=_cost(self._results[name]))
            self._results[name] = event.result
        self._mark(name, "held")
        self._waiting[name] = (time.time(), task, admitted)
        self.report(asked_at=time.time())
        self._changed.set()
        try:
            await admitted.wait()
        finally:
            self._waiting.pop(name, None)
        self._mark(name, "phase", phase="environment")

    async def _on_phase(self, event: Any) -> None:
        with _harmless():
            self._mark(event.trial_name, "phase", phase=PHASE_AFTER[event.event.name])
            self._ledger.attach()

    async def _on_end(self, event: Any) -> None:
        self._running.pop(event.trial_name, None)
        self._changed.set()
        notify(self._folder)

    async def _watch(self) -> None:
        while True:
            self._changed.clear()
            self._read_orders()
            for step in (self._admit, self._stop_trials, self._keep_supervisor, self._ledger.attach):
                with _harmless():
                    step()
            expecting = any(time.time() - since < 2 for since, _, _ in self._waiting.values())
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), 0.03 if expecting else 0.5)

    def _read_orders(self) -> None:
        """Orders that cannot be read leave the last ones in force."""
        with _harmless():
            self._control = dict(json.loads((self._folder / "control.json").read_bytes()))
        with _harmless():
            self._status = dict(json.loads((self._folder / "status.json").read_bytes()))

    def _admit(self) -> None:
        self._running = {name: task for name, task in self._running.items() if not task.done()}
        for name, (since, task, admitted) in list(self._waiting.items()):
            if not self._has_room(since):
                return
            del self._waiting[name]
            self._running[name] = task
            admitted.set()

    def _has_room(self, since: float) -> bool:
        with _harmless():
            if self.cancelled or self._control.get("paused"):
                return False
            run = self._status["runs"][self._member]
            limits = (self._control["limit"], run["limit"], run["hold"] and run["hold"]["allow"])
            # Errors can come faster than any poll, so each trial waits until the guards have seen the one before it.
            seen = run["seen"] >= since or time.time() - since > PATIENCE
            room = all(len(self._running) < limit for limit in limits if limit is not None)
            return seen and room and time.time() >= run["not_before"]
        return True

    def _stop_trials(self) -> None:
        for name in (self._running.keys() & set(self._control["stop"])) - self._stopped:
            self._stopped.add(name)
            self._mark(name, "stopped")
            self._running[name].cancel()

    def _wrap_trials(self, queue: Any) -> None:
        run_trial = queue._execute_trial_with_retries

        async def run_unless_stopped(config: Any) -> Any:
            # Harbor makes the folder before any hook runs, and a cancel in between would leave a lost trial.
            self._mark(config.trial_name, "held")
            try:
                return await run_trial(config)
            except asyncio.CancelledError:
                # Left alone, Harbor would raise a stopped trial's cancellation at the end and never finish the job.
                task = asyncio.current_task()
                if task is None or config.trial_name not in self._stopped or task.uncancel():
                    raise
                return self._results[config.trial_name]

        queue._execute_trial_with_retries = run_unless_stopped

    def _keep_supervisor(self) -> None:
        starting = self._supervisor is not None and self._supervisor.poll() is None
        if starting or notify(self._folder, really=False) or time.monotonic() < self._restart_due:
            return
        self._restart_due = time.monotonic() + RESTART_SECONDS
        command = self._spec()["supervisor"]
        quiet = subprocess.DEVNULL
        self._supervisor = subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True)

    def _spec(self) -> Any:
        return json.loads((self._folder / "spec.json").read_bytes())

    def _after_call(self) -> None:
        if self._control.get("guards", {}).get("max_cost") is not None:
            notify(self._folder)

    def _mark(self, trial: str, kind: str, **facts: object) -> None:
        with _harmless():
            append_line(self._job_dir / "trialtop-trials.jsonl", at=time.time(), trial=trial, kind=kind, **facts)


async def _count_tasks(config: Any) -> int:
    whole = [dataset.model_copy(update={"n_tasks": None}) for dataset in config.datasets]
    return len(config.tasks) + sum([len(await dataset.get_task_configs()) for dataset in whole])


def _cost(result: Any) -> float | None:
    contexts = [part.agent_result for part in (result, *(result.step_results or ()))]
    known = [context.cost_usd for context in contexts if context and context.cost_usd is not None]
    return sum(known) if known else None
