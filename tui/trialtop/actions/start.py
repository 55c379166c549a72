"""From a request to running jobs: the exact commands, the checks, the question and the start."""

import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from msgspec import Struct

from trialtop.actions.control import plan_consent
from trialtop.actions.plan import Outcome, Plan
from trialtop.actions.projection import run_projection
from trialtop.core.errors import BadInput, Refusal
from trialtop.core.job import JobState
from trialtop.core.launch import Finding, RunPlan, RunRequest, Severity
from trialtop.core.settings import Settings
from trialtop.jobs.liveness import liveness
from trialtop.launch.checks import check_plan
from trialtop.launch.on_event import require_runnable
from trialtop.launch.plan import command_line, plan_run
from trialtop.launch.plan import default_job_name as default_job_name
from trialtop.launch.start import start


class Commands(Struct, frozen=True):
    lines: tuple[str, ...]  # one for each job, as a shell would take it
    pins: tuple[str, ...]  # for each line, what sets its job apart in a grid, or ""
    notes: tuple[str, ...]


class StartPlan(Plan[Outcome], frozen=True, kw_only=True):
    commands: Commands
    findings: tuple[Finding, ...]  # those that are not OK
    projection: Callable[[], str]  # the likely cost and time. It reads earlier jobs

    def require_no_blocker(self) -> None:
        """For a start at which nobody is asked."""
        if blockers := {each.check for each in self.findings if each.severity is Severity.BLOCKER}:
            way_round = "" if blockers & {"job", "secret"} else ", or add --skip-checks"
            raise Refusal(f"Nothing was started. Put the blocker right{way_round}.")


def provider_models(texts: Iterable[str]) -> tuple[tuple[str, str], ...]:
    """Each provider's own name for the model, from what was typed."""
    pairs = tuple((provider, model) for provider, _, model in (text.partition("=") for text in texts))
    if not all(provider and model for provider, model in pairs):
        raise BadInput("A provider's model (--host-model) is written PROVIDER=MODEL, such as doubleword=Qwen/Qwen3.")
    return pairs


def preview(request: RunRequest, settings: Settings) -> Commands:
    """Without the checks, so it is quick."""
    return _commands(plan_run(request, settings))


def plan_start(request: RunRequest, settings: Settings, consent: bool | None = None) -> StartPlan:
    """`consent` is the user's answer, given beforehand, should Harbor ask to hand their variables to tasks."""
    planned = plan_run(request, settings)
    require_runnable(request.guards.on_event, str(planned.cwd))
    findings = tuple(finding for finding in check_plan(planned, settings) if finding.severity is not Severity.OK)
    blocked = any(finding.severity is Severity.BLOCKER for finding in findings)
    what = "sample" if request.sample else "run" if len(planned.jobs) == 1 else f"grid of {len(planned.jobs)} jobs"
    return StartPlan(
        title=f"This {what} is sure to fail" if blocked else f"Start this {what}?",
        yes="start all the same" if blocked else "start",
        no="go back",
        apply=lambda: Outcome(started=start(planned, consent)),
        commands=_commands(planned),
        findings=findings,
        projection=lambda: run_projection(planned.jobs),
    )


def await_start(jobs: Sequence[Path], seconds: float, ask: Callable[[Plan[Outcome]], object]) -> bool:
    """Whether Harbor took the jobs up within that time. Its question goes to `ask`, and its refusal is raised."""
    due = time.monotonic() + seconds
    while True:
        seen = [liveness(job) for job in jobs]
        if asking := next((each.launch.asking for each in seen if each.launch and each.launch.asking), ()):
            ask(plan_consent(jobs[0], asking))
            due = time.monotonic() + seconds
        begun = all(each.state is not JobState.STARTING for each in seen)
        if begun or time.monotonic() > due:
            break
        time.sleep(0.1)
    for job, each in zip(jobs, seen, strict=True):
        if each.launch and each.launch.failure and not each.state.live:
            raise Refusal(f"{job.name} did not start. {each.launch.failure}")
    return begun


def _commands(planned: RunPlan) -> Commands:
    pins = (
        f"{job.path.name}: provider {job.pin}, reasoning {job.reasoning or 'as the provider has it'}" if job.pin else ""
        for job in planned.jobs
    )
    return Commands(tuple(command_line(planned, job) for job in planned.jobs), tuple(pins), planned.notes)
