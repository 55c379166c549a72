"""Controlling a live job: `cancel`, `pause`, `limit` and `guard`."""

import time
from collections.abc import Callable
from pathlib import Path

import click

from trialtop.cli.common import guard_options, job_argument, jobs_dir_option, note, require_consent, yes_option
from trialtop.model import guard_fields
from trialtop.model.errors import BadInput
from trialtop.runs import cancel as cancelling
from trialtop.runs import control
from trialtop.sources.folders import find_job
from trialtop.sources.presence import presence

PATIENCE = 90.0  # Harbor can take a minute to stop its containers


@click.command()
@job_argument
@jobs_dir_option
@click.option("--trial", metavar="NAME", help="Stop only this trial. It counts as failed once its agent has begun.")
@click.option("--force", is_flag=True, help="Kill Harbor at once and remove its containers. Running trials are lost.")
@yes_option
def cancel(job: str | None, jobs_dir: Path, trial: str | None, force: bool, yes: bool) -> None:
    """Stop a job and the rest of its grid, and return once nothing is left running. `resume` goes on with it.

    \b
    Examples:
      trialtop cancel tb2
      trialtop cancel tb2 --trial regex-log --yes
    """
    path = find_job(job, jobs_dir)
    if trial is not None:
        if force:
            raise BadInput("--force kills the whole job. Leave it out to stop one trial.")
        _stop_trial(path, trial, yes)
        return
    jobs = cancelling.launch_jobs(path)
    names = ", ".join(each.name for each in jobs)
    forcing = f"Kill Harbor and remove the containers of {names}? Its running trials are lost."
    if force:
        require_consent(forcing, yes=yes)
    else:
        if presence(path).state.live or len(jobs) > 1:
            require_consent(f"Cancel {names}? Running trials stop, and finished ones are kept.", yes=yes)
        cancelling.cancel(path)
        note("Waiting for Harbor to stop, which can take a minute.")
        if not _wait_for(lambda: not any(presence(each).state.live for each in jobs), PATIENCE):
            require_consent(f"Harbor has not stopped. {forcing}", yes=yes)
    freed = cancelling.force_stop(path)
    _wait_for(lambda: not any(presence(each).state.live for each in jobs), PATIENCE)
    note(f"Stopped {names}." + (f" {freed.description}" if freed.removed else ""))
    for item in freed.kept:
        note(f"Left: {item.name} ({item.refused})")


def _stop_trial(path: Path, trial: str, yes: bool) -> None:
    control.live_launch(path, "Stopping one trial")
    name = control.running_trial(path, trial)
    require_consent(f"Stop {name}? If its agent has begun, it counts as failed.", yes=yes)
    control.stop_trial(path, name)
    _wait_for(lambda: (path / name / "result.json").exists() or not presence(path).state.live, float("inf"))
    note(f"Stopped {name}.")


@click.command()
@job_argument
@jobs_dir_option
def pause(job: str | None, jobs_dir: Path) -> None:
    """Let running trials finish, and start no new one until `resume`.

    \b
    Example:
      trialtop pause tb2
    """
    path = find_job(job, jobs_dir)
    control.pause(path)
    note(f"{path.name} is paused. Running trials finish; `trialtop resume` goes on.")


@click.command()
@click.argument("job", nargs=-1, metavar="[JOB]")
@click.argument("n", type=int)
@jobs_dir_option
def limit(job: tuple[str, ...], n: int, jobs_dir: Path) -> None:
    """Set how many trials run at once, up to the number at launch. Running trials finish.

    \b
    Example:
      trialtop limit tb2 1
    """
    if len(job) > 1:
        raise BadInput("Name one job, then the number.")
    path = find_job(job[0] if job else None, jobs_dir)
    control.set_limit(path, n)
    note(f"{path.name} runs at most {n} at once.")


@click.command()
@job_argument
@jobs_dir_option
@guard_options
def guard(job: str | None, jobs_dir: Path, guard_texts: dict[str, str]) -> None:
    """Change the guards of a live job, and show those in force. The value `off` clears one.

    \b
    Examples:
      trialtop guard tb2
      trialtop guard tb2 --max-cost 5 --max-time off
    """
    path = find_job(job, jobs_dir)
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
