"""Starting jobs: `run` and `demo`."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import click

from trialtop.actions.control import answer
from trialtop.actions.demo import demo_request
from trialtop.cli.common import guard_options, harbor_option, has_terminal, jobs_dir_option, note
from trialtop.cli.doctor import finding_lines
from trialtop.core.errors import Refusal
from trialtop.core.guard_fields import parse_guards
from trialtop.core.job import JobState
from trialtop.core.launch import Finding, RunRequest, Severity
from trialtop.core.settings_file import load_settings
from trialtop.jobs.liveness import liveness
from trialtop.launch.checks import check_plan
from trialtop.launch.grid import host_model_pairs
from trialtop.launch.on_event import require_runnable
from trialtop.launch.plan import command_line, plan_run
from trialtop.launch.start import start

EARLY_EXIT_SECONDS = 3.0  # long enough to hear of a flag that Harbor does not know


@click.command()
@jobs_dir_option
@harbor_option
@click.option("--detach", is_flag=True, help="Print each job's folder and return, without the cockpit.")
@click.option("--dry-run", is_flag=True, help="Print the exact Harbor commands, and start nothing.")
@click.option("--skip-checks", is_flag=True, help="Start even if a check says that the job will fail.")
@click.option("--yes", "-y", is_flag=True, help="Let tasks have the host variables that they ask for.")
@click.option("--sample", type=click.IntRange(1), metavar="N", help="Try N tasks first, to learn the sweep's cost.")
@click.option("--providers", metavar="A,B", help="Start one job for each of these serving hosts.")
@click.option("--host-model", multiple=True, metavar="HOST=MODEL", help="A host's own name for the model.")
@click.option("--reasoning", type=click.Choice(["on", "off"]), help="Pin the reasoning mode.")
@guard_options
@click.argument("harbor_args", nargs=-1, type=click.UNPROCESSED)
def run(
    jobs_dir: Path,
    harbor: str | None,
    detach: bool,
    dry_run: bool,
    skip_checks: bool,
    yes: bool,
    sample: int | None,
    providers: str | None,
    host_model: tuple[str, ...],
    reasoning: Literal["on", "off"] | None,
    guard_texts: dict[str, str],
    harbor_args: tuple[str, ...],
) -> None:
    """Check a Harbor job, start it detached, and open the cockpit. Harbor's own arguments follow the --.

    \b
    Examples:
      trialtop run --max-cost 2 -- -d terminal-bench@2.0 -a terminus-2 -m openrouter/qwen/qwen3-coder -n 2
      trialtop run --providers auto,deepinfra/fp8 --dry-run -- -p tasks -a terminus-2 -m openrouter/qwen/qwen3-coder
    """
    settings = load_settings()
    hosts = () if providers is None else tuple(name.strip() for name in providers.split(","))
    guards = parse_guards(guard_texts, settings.guards)
    request = RunRequest(harbor_args, jobs_dir, guards, harbor, hosts, host_model_pairs(host_model), reasoning, sample)
    plan = plan_run(request, settings)
    for line in plan.notes:
        note(line)
    if dry_run:
        for job in plan.jobs:
            if job.pin:
                note(f"# {job.path.name}: host {job.pin}, reasoning {job.reasoning or 'as the host has it'}")
            click.echo(command_line(plan, job))
    findings = [finding for finding in check_plan(plan, settings) if finding.severity is not Severity.OK]
    for line in finding_lines(findings):
        note(line)
    require_runnable(guards.on_event, str(plan.cwd))
    if dry_run:
        return
    if not skip_checks and (blockers := {each.check for each in findings if each.severity is Severity.BLOCKER}):
        way_round = "" if "job" in blockers else ", or add --skip-checks"
        raise Refusal(f"Nothing was started. Put the blocker right{way_round}.")
    _follow(start(plan, consent=True if yes else None if has_terminal() else False), detach, findings)


@click.command()
@jobs_dir_option
@harbor_option
@click.option("--detach", is_flag=True, help="Print the job's folder and return, without the cockpit.")
@guard_options
def demo(jobs_dir: Path, harbor: str | None, detach: bool, guard_texts: dict[str, str]) -> None:
    """Run a real Harbor job of half a minute with a scripted agent. It needs no Docker, key or network.

    \b
    Example:
      trialtop demo
    """
    request = demo_request(jobs_dir)
    guards = parse_guards(guard_texts, request.guards)
    _follow(start(plan_run(RunRequest(request.harbor_args, jobs_dir, guards, harbor), load_settings())), detach)


def await_start(jobs: Sequence[Path], seconds: float) -> None:
    """Waits so long for Harbor to accept the jobs, puts its question to the user, and raises its reason for leaving."""
    due = time.monotonic() + seconds
    while True:
        seen = [liveness(job) for job in jobs]
        launches = [each.launch for each in seen if each.launch]
        if asking := next((launch.asking for launch in launches if launch.asking), ()):
            answer(jobs[0], click.confirm(f"Let the tasks have your {', '.join(asking)}?", err=True))
            due = time.monotonic() + seconds
        if time.monotonic() > due or all(each.state is not JobState.STARTING for each in seen):
            break
        time.sleep(0.1)
    for job, each in zip(jobs, seen, strict=True):
        if each.launch and each.launch.failure and not each.state.live:
            raise Refusal(f"{job.name} did not start. {each.launch.failure}")
    if any(each.state is JobState.STARTING for each in seen):
        note("Harbor is still starting, and may yet refuse the job. `trialtop status` and `trialtop wait` will say.")


def _follow(jobs: Sequence[Path], detach: bool, findings: Sequence[Finding] = ()) -> None:
    if has_terminal() and not detach:
        from trialtop.cli.cockpit import open_cockpit

        warnings = [finding.message for finding in findings if finding.severity is not Severity.NOTE]
        open_cockpit(jobs[0].parent, jobs[0], warnings=warnings)
        return
    for job in jobs:
        click.echo(job)
    await_start(jobs, EARLY_EXIT_SECONDS)
