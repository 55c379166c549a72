"""Going on with a job: `resume` and `retry`."""

from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from trialtop.actions import control
from trialtop.actions import resume as resuming
from trialtop.cli.common import (
    guard_options,
    harbor_option,
    job_argument,
    jobs_dir_option,
    note,
    require_consent,
    scoring_options,
    yes_option,
)
from trialtop.cli.run import await_start
from trialtop.core.guard_fields import parse_guards
from trialtop.core.job import JobState
from trialtop.core.settings import Scoring
from trialtop.core.settings_file import load_settings
from trialtop.jobs.folders import find_job
from trialtop.jobs.liveness import liveness

ACCEPT_SECONDS = 120.0


@click.command()
@job_argument
@jobs_dir_option
@harbor_option
@yes_option
@guard_options
@scoring_options
def resume(job: str | None, jobs_dir: Path, yes: bool, **options: Any) -> None:
    """Go on with a paused, cancelled or dead job. Finished trials are kept, and its guards stay in force.

    \b
    Examples:
      trialtop resume tb2
      trialtop resume tb2 --max-cost 10 --yes
    """
    path = find_job(job, jobs_dir)
    now = liveness(path)
    if now.launch and now.launch.asking:
        require_consent(f"Let the tasks have your {', '.join(now.launch.asking)}?", yes=yes)
        control.answer(path, consent=True)
    elif now.launch and (now.state is JobState.PAUSED or now.launch.hold):
        control.go_on(path, parse_guards(options["guard_texts"], now.launch.guards))
        note(f"{path.name} goes on.")
    else:
        _run_again(path, yes, retry=False, **options)


@click.command()
@job_argument
@jobs_dir_option
@click.option("--cause", "causes", multiple=True, metavar="CAUSE", help="Only the errors of this cause.")
@harbor_option
@yes_option
@guard_options
@scoring_options
def retry(job: str | None, jobs_dir: Path, yes: bool, **options: Any) -> None:
    """Run the errored, lost and cancelled trials again. Their earlier attempts go into an archive in the job.

    \b
    Examples:
      trialtop retry tb2
      trialtop retry tb2 --cause provider --yes
    """
    _run_again(find_job(job, jobs_dir), yes, retry=True, **options)


def _run_again(path: Path, yes: bool, retry: bool, scoring: Scoring, **options: Any) -> None:
    plan = resuming.plan_resume(path, replace(load_settings(), scoring=scoring), retry, **options)
    note(plan.description)
    require_consent("Retry?" if retry else "Resume?", yes=yes)
    jobs = resuming.resume(plan)
    await_start(jobs, ACCEPT_SECONDS)
    for job in jobs:
        click.echo(job)
