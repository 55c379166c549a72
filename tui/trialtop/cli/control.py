"""Controlling a live job: `cancel`, `pause`, `limit` and `guard`."""

import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from trialtop.actions import cancel as cancelling
from trialtop.actions import control
from trialtop.cli.common import guard_options, job_argument, note, require_consent, yes_option
from trialtop.core import guard_fields
from trialtop.core.errors import BadInput, Refusal
from trialtop.core.settings import Settings
from trialtop.core.settings_file import load_settings
from trialtop.jobs.folders import find_job
from trialtop.jobs.liveness import liveness

PATIENCE = 90.0  # Harbor can take a minute to stop its containers


def _finding_job(command: Callable[..., None]) -> Callable[..., None]:
    """Hands the command its job's `path`. A slip in the settings must not keep anybody from stopping a named job."""

    @click.option("--jobs-dir", type=click.Path(path_type=Path), help="The folder of jobs.  [default: ./jobs]")
    @functools.wraps(command)
    def with_path(job: str | None, jobs_dir: Path | None, **options: Any) -> None:
        try:
            jobs_dir = jobs_dir or load_settings().jobs_dir
        except Refusal as problem:
            if not job:
                raise BadInput(f"{problem}\nName the job to go on without the settings.") from None
            note(f"Going on without the settings. {problem}")
        command(find_job(job, jobs_dir or Settings().jobs_dir), **options)

    return with_path


@click.command()
@job_argument
@_finding_job
@click.option("--trial", metavar="NAME", help="Stop only this trial. It counts as failed once its agent has begun.")
@click.option("--force", is_flag=True, help="Kill Harbor at once and remove its containers. Running trials are lost.")
@yes_option
def cancel(path: Path, trial: str | None, force: bool, yes: bool) -> None:
    """Stop a job and the rest of its grid, and return once nothing is left running. `resume` goes on with it.

    \b
    Examples:
      trialtop cancel tb2
      trialtop cancel tb2 --trial regex-log --yes
    """
    if trial is not None:
        if force:
            raise BadInput("--force kills the whole job. Leave it out to stop one trial.")
        _stop_trial(path, trial, yes)
        return
    jobs = cancelling.launch_jobs(path)
    names = ", ".join(each.name for each in jobs)
    forcing = f"Kill Harbor and remove the containers of {names}? Its running trials are lost."

    def stopped() -> bool:
        return not any(liveness(each).state.live for each in jobs)

    if force:
        require_consent(forcing, yes=yes)
    elif not stopped():
        require_consent(f"Cancel {names}? Running trials stop, and finished ones are kept.", yes=yes)
        cancelling.cancel(path)
        note("Waiting for Harbor to stop, which can take a minute.")
        if not _wait_for(stopped, PATIENCE):
            require_consent(f"Harbor has not stopped. {forcing}", yes=yes)
    elif cancelling.may_have_orphans(path):
        require_consent(f"{names} is dead. Stop and remove any containers that it left running?", yes=yes)
    else:
        cancelling.cancel(path)
    freed = cancelling.force_stop(path)
    _wait_for(stopped, PATIENCE)
    note(f"Stopped {names}." + (f" {freed.description}" if freed.removed else ""))
    for item in freed.kept:
        note(f"Left: {item.name} ({item.refused})")
    cancelling.require_no_container(freed)


def _stop_trial(path: Path, trial: str, yes: bool) -> None:
    control.live_launch(path, "Stopping one trial")
    name = control.running_trial(path, trial)
    require_consent(f"Stop {name}? If its agent has begun, it counts as failed.", yes=yes)
    control.stop_trial(path, name)
    _wait_for(lambda: (path / name / "result.json").exists() or not liveness(path).state.live, float("inf"))
    note(f"Stopped {name}.")


@click.command()
@job_argument
@_finding_job
def pause(path: Path) -> None:
    """Let running trials finish, and start no new one until `resume`.

    \b
    Example:
      trialtop pause tb2
    """
    control.pause(path)
    note(f"{path.name} is paused. Running trials finish; `trialtop resume` goes on.")


def _at_most_one(ctx: click.Context, param: click.Parameter, jobs: tuple[str, ...]) -> str | None:
    if len(jobs) > 1:
        raise BadInput("Name one job, then the number.")
    return jobs[0] if jobs else None


@click.command()
@click.argument("job", nargs=-1, metavar="[JOB]", callback=_at_most_one)
@click.argument("n", type=int)
@_finding_job
def limit(path: Path, n: int) -> None:
    """Set how many trials run at once, up to the number at launch. Running trials finish.

    \b
    Example:
      trialtop limit tb2 1
    """
    control.set_limit(path, n)
    note(f"{path.name} runs at most {n} at once.")


@click.command()
@job_argument
@_finding_job
@guard_options
def guard(path: Path, guard_texts: dict[str, str]) -> None:
    """Change the guards of a live job, and show those in force. The value `off` clears one.

    \b
    Examples:
      trialtop guard tb2
      trialtop guard tb2 --max-cost 5 --max-time off
    """
    guards = guard_fields.parse_guards(guard_texts, control.live_launch(path, "A guard").control.guards)
    control.set_guards(path, guards)
    texts = guard_fields.guard_texts(guards)
    for field in guard_fields.GUARD_FIELDS:
        click.echo(f"{field.flag:20}{texts[field.name]}")


def _wait_for(condition: Callable[[], bool], seconds: float) -> bool:
    due = time.monotonic() + seconds
    while not (met := condition()) and time.monotonic() < due:
        time.sleep(0.2)
    return met
