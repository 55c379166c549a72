"""Resumes a job, or retries its errored trials, with the rest of its grid. Passed and failed trials never run twice."""

import os
import time
from collections.abc import Container, Mapping, Sequence, Sized
from pathlib import Path

from msgspec.structs import replace

from trialtop.actions.control import go_on, plan_consent
from trialtop.actions.plan import Outcome, Plan
from trialtop.actions.requeue import plan_requeue
from trialtop.analysis.causes import RULES
from trialtop.analysis.holds import cost_cap_reached
from trialtop.analysis.meter import trials_that_fit
from trialtop.core import units
from trialtop.core.errors import BadInput, Refusal
from trialtop.core.guard_fields import parse_guards
from trialtop.core.job import Counts, Job, JobState
from trialtop.core.launch import Guards
from trialtop.core.meter import MeterReading
from trialtop.core.settings import Settings
from trialtop.core.settings_file import nearest
from trialtop.core.text import safe_line
from trialtop.core.trial import Cause, State, Trial
from trialtop.harbor.install import find_harbor
from trialtop.jobs.archive import movable_folders, replacement
from trialtop.jobs.job import read_job
from trialtop.jobs.kept import require_harbor_keeps, why_kept
from trialtop.jobs.launch_files import Begin, Control, JobSetup, Spec
from trialtop.jobs.liveness import liveness, look_again
from trialtop.jobs.phases import Opening, RunPhase, RunStatus
from trialtop.jobs.state import LaunchState, all_launches, latest_launch
from trialtop.launch import resume_checks as checks
from trialtop.launch.meter import resumed_meter
from trialtop.launch.start import claiming, hand_over

_NO_VERDICT = (State.ERRORED, State.LOST, State.CANCELLED)


class NothingToRun(Refusal):
    """What was wanted is already so."""

    exit_status = 0


class ResumePlan(Plan[Outcome], frozen=True, kw_only=True):
    guards: Guards


def plan_resume(
    path: Path,
    settings: Settings,
    retry: bool = False,
    causes: Sequence[str] = (),
    guard_texts: Mapping[str, str] = {},
    harbor: str | None = None,
) -> Plan[Outcome]:
    """Whatever lets the job go on. Guards are those of its last launch, with `guard_texts` on top."""
    now = liveness(path)
    if not retry and (stored := latest_launch(path)) and stored.requeues:
        return plan_requeue(stored, settings, guard_texts, harbor)
    if retry or not (launch := now.launch) or not (launch.asking or launch.hold or now.state is JobState.PAUSED):
        return _plan_launch(path, settings, retry, causes, guard_texts, harbor)
    if launch.asking:
        return plan_consent(path, launch.asking)

    def release() -> Outcome:
        go_on(path, guard_texts)
        return Outcome(f"{path.name} goes on.")

    return Plan(apply=release)


def _plan_launch(
    path: Path,
    settings: Settings,
    retry: bool,
    causes: Sequence[str],
    guard_texts: Mapping[str, str],
    harbor: str | None,
) -> ResumePlan:
    _require_known(causes)
    here = latest_launch(path)
    setups = {Path(setup.path): setup for setup in here.spec.jobs} if here else {}
    paths = [each for each in setups if each.exists()] if path.exists() and setups else [path]
    look_again()
    for each in paths:
        checks.require_idle(each)
    jobs = [read_job(each, settings.scoring) for each in paths]
    if unlisted := next((job for job in jobs if job.unlisted), None):
        raise Refusal(f"{unlisted.name} cannot be read whole, so nothing runs again. {unlisted.unlisted}")
    earlier = here or _launch_before_move(jobs[0])
    guards = parse_guards(guard_texts, earlier.control.guards if earlier else settings.guards)
    unjudged = (trial for job in jobs for trial in job.trials if trial.state in _NO_VERDICT)
    kept = {trial.id: why for trial in unjudged if trial.id and (why := why_kept(trial, settings.scoring))}
    chosen = {job.path: _chosen(job, retry, causes, kept) for job in jobs}
    # A job that has moved since a reboot cut its retry short looks finished.
    cut_short = earlier is not None and any(run.opening.archive for run in earlier.status.runs)
    unfinished = {job.path for job in jobs if job.state is not JobState.FINISHED or (cut_short and job.counts.pending)}
    wanted = {job.path for job in jobs if chosen[job.path] or (job.path in unfinished and not causes)}
    if not wanted and retry and kept:
        raise Refusal(f"No trial of {path.name} runs again. {_describe_kept(kept)}")
    if not wanted:
        raise NothingToRun(f"{_why_nothing(path.name, jobs, retry, causes, kept)} {_describe_kept(kept)}".rstrip())
    meter = resumed_meter(earlier.status.meter if earlier else MeterReading(), jobs)
    _require_room(path.name, meter, guards.max_cost)

    own_harbor = earlier.spec.harbor if earlier and Path(earlier.spec.harbor).exists() else None
    executable = find_harbor(harbor or own_harbor or settings.harbor)
    begins, runs, lines = [], [], []
    for job in jobs:
        begins.append(Begin("resume", replace=tuple(map(replacement, chosen[job.path]))))
        runs.append(_first_status(job, runs=job.path in wanted))
        if job.path not in wanted:
            continue
        config = checks.read_config(job)
        require_harbor_keeps(job, settings.scoring)
        lines += _describe(job, chosen[job.path], movable_folders(job.path, begins[-1].replace))
        if job.path not in setups:
            setups[job.path] = _moved_setup(job, earlier) or checks.inferred_setup(job, config, settings.hosts)
            lines.append(safe_line(f"Its config.json {config.reach}.", 1000))
        setups[job.path] = checks.checked_setup(job, config, setups[job.path], executable)
    if kept:
        lines.append(_describe_kept(kept))
    if guards.max_cost is not None:
        lines.append(f"{units.money(meter.spent or 0.0)} of the {units.money(guards.max_cost)} cap is spent.")
    elif earlier is None:
        lines.append("The guards of its earlier runs, if any, are not known here. It has no cost cap: see --max-cost.")
    if beside := [each.name for each in all_launches() if each.live and not each.queued]:
        lines.append(f"It starts at once, beside {', '.join(beside)}.")
    if guards.on_event:
        lines.append("Its --on-event command will run again, when it ends too.")
    cwd = earlier.spec.cwd if earlier else os.getcwd()
    spec = Spec(str(executable), tuple(setups[job.path] for job in jobs), cwd, settings.scoring)
    verb = "Retry" if retry else "Resume"
    return ResumePlan(
        title=f"{verb} {path.name}?",
        text="\n".join(lines),
        yes=verb.lower(),
        apply=lambda: _launch(spec, tuple(begins), tuple(runs), guards, meter),
        guards=guards,
    )


def _require_room(name: str, meter: MeterReading, cap: float | None) -> None:
    if cap is None:
        return
    said = f"{name} has spent {units.money(meter.spent)}, and its cap is {units.money(cap)}."
    if cost_cap_reached(cap, meter):
        raise Refusal(f"{said} Raise it with --max-cost USD.")
    if trials_that_fit(meter, cap, running=0) == 0:
        raise Refusal(f"{said} A trial can cost {units.money(meter.dearest)}: raise it with --max-cost USD.")


def _launch(
    spec: Spec, begins: tuple[Begin, ...], runs: tuple[RunStatus, ...], guards: Guards, meter: MeterReading
) -> Outcome:
    """A job with nothing to run has already ended in `runs`, and its cost counts all the same."""
    paths = [Path(setup.path) for setup in spec.jobs]
    with claiming():
        for path, begin in zip(paths, begins, strict=True):
            checks.require_idle(path)
            if not all((path / trial.trial).is_dir() for trial in begin.replace):
                raise Refusal(f"{path.name} has been resumed in the meantime. Look at it again.")
        hand_over(spec, begins, runs, Control(guards), meter)
    return Outcome(started=tuple(path for path, run in zip(paths, runs, strict=True) if run.ended is None))


def _first_status(job: Job, *, runs: bool) -> RunStatus:
    cancelled = job.state is JobState.CANCELLED
    phase = RunPhase.STARTING if runs else RunPhase.CANCELLED if cancelled else RunPhase.FINISHED
    return RunStatus(phase, time.time(), concurrency=job.concurrency, opening=Opening(was_cancelled=cancelled))


def _launch_before_move(job: Job) -> LaunchState | None:
    """By name alone: the record may be a stranger's, and must not lead to a state folder of its own making."""
    return next((launch for launch in all_launches() if job.record and launch.folder.name == job.record.launch), None)


def _moved_setup(job: Job, launch: LaunchState | None) -> JobSetup | None:
    setups = launch.spec.jobs if launch else ()
    same = (setup for setup in setups if job.record and setup.record.pin == job.record.pin)
    return next((replace(setup, path=str(job.path)) for setup in same), None)


def _require_known(causes: Sequence[str]) -> None:
    broad = [cause.value for cause in Cause if cause is not Cause.MODEL]
    known = [*broad, *(rule.kind for rule in RULES if rule.cause is not Cause.MODEL)]
    for cause in causes:
        if cause == Cause.MODEL:
            raise BadInput("A fair miss is never run again, since that would inflate the score.")
        if cause not in known:
            raise BadInput(f"{cause!r} is not a cause of errors: {', '.join(broad)}.{nearest(cause, known)}")


def _chosen(job: Job, retry: bool, causes: Sequence[str], kept: Container[str]) -> list[Trial]:
    def matches(trial: Trial) -> bool:
        why = trial.diagnosis
        return not causes or (why is not None and (why.cause in causes or why.kind in causes))

    if job.state is JobState.FINISHED and not retry:
        return []
    trials = [trial for trial in job.trials if trial.id not in kept and not trial.only_installed]
    errored = [trial for trial in trials if retry and trial.state is State.ERRORED and matches(trial)]
    errored = [trial for trial in errored if trial.origin != "reused"]  # its folder is another job's
    if causes and not errored:
        return []
    # Harbor runs a lost trial again whatever it is told.
    states = (State.LOST,) if causes else (State.LOST, State.CANCELLED)
    return [*errored, *(trial for trial in trials if trial.state in states)]


def _why_nothing(name: str, jobs: list[Job], retry: bool, causes: Sequence[str], kept: Sized) -> str:
    if causes:
        return f"No trial of {name} errored with the cause {' or '.join(causes)}."
    unjudged = [trial for job in jobs for trial in job.trials if trial.state in _NO_VERDICT]
    if unjudged and all(trial.only_installed for trial in unjudged):
        return f"{name} has installed its agent, as --install-only asks, so nothing runs again."
    if retry:
        return f"Every trial of {name} has a fair verdict, so none runs again."
    again = sum(not trial.only_installed for trial in unjudged) - len(kept)
    return f"{name} has finished." + (f" `trialtop retry` runs the {again} with no verdict again." if again else "")


def _describe_kept(kept: Mapping[str, str]) -> str:
    reasons = "; ".join(list(dict.fromkeys(kept.values()))[:3])
    trials = units.plural(len(kept), "trial")
    return reasons and f"Kept, since what cannot be read or scored may have passed: {trials} ({reasons})."


def _describe(job: Job, replaced: list[Trial], folders: list[Path]) -> list[str]:
    def tally(trials: list[Trial]) -> str:
        listed = ", ".join(f"{n} {state}" for state, n in Counts.of(trials).by_state.items())
        return f"{units.plural(len(trials), 'trial')} ({listed})" if trials else "no trial"

    ids = {trial.id for trial in replaced}
    pending = [trial for trial in job.trials if trial.state is State.PENDING]
    kept = [trial for trial in job.trials if trial.state is not State.PENDING and trial.id not in ids]
    lines = [f"{job.name}: runs {tally(replaced + pending)} and keeps {tally(kept)}."]
    if replaced:
        tasks = [*(trial.task for trial in replaced[:8]), *(["…"] if len(replaced) > 8 else [])]
        lines.append(f"Run again, with the earlier attempt moved into an archive in the job: {', '.join(tasks)}.")
    for trial in replaced:
        if trial.overruled:
            said = f"By the rules it {trial.overruled.words}, and the score will still count the overrule."
            lines.append(f"{trial.name} was overruled: {safe_line(trial.why or '', 100).rstrip('.')}. {said}")
    trials = {trial.folder for trial in job.trials}
    if others := [folder.name for folder in folders if folder.name not in trials]:
        lines.append(safe_line(f"Archived too, since Harbor would delete them: {', '.join(others)}."))
    return lines
