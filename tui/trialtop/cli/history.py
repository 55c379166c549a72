"""history."""

import shutil
import sys
from pathlib import Path

import click

from trialtop.actions.history import look_back
from trialtop.analysis.selection import Selection
from trialtop.cli.common import complete_job, jobs_dir_option, json_option, scoring_options, where_option
from trialtop.core.settings import Scoring
from trialtop.report.formats import render


@click.command()
@click.argument("path", required=False, shell_complete=complete_job)
@where_option
@json_option
@jobs_dir_option
@scoring_options
def history(path: str | None, where: Selection, as_json: bool, jobs_dir: Path, scoring: Scoring) -> None:
    """Show runs over time, and each task across them. PATH is a folder with jobs anywhere under it.

    \b
    Examples:
      trialtop history
      trialtop history jobs --where agent:terminus-2 --json
    """
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 120
    report = look_back(path, jobs_dir, scoring, where, width)
    click.echo(render(report, "json").encode() if as_json else render(report, "text", width), nl=False)
