"""Opens the cockpit."""

import gc
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

import click
from msgspec.structs import replace

from trialtop.actions.find import find_folder_and_job
from trialtop.cli.common import has_terminal, jobs_dir_option, note, scoring_options
from trialtop.core.settings import Scoring
from trialtop.core.settings_file import load_settings
from trialtop.core.text import safe_line


@click.command()
@click.argument("path", required=False)
@jobs_dir_option
@scoring_options
def cockpit(path: str | None, jobs_dir: Path, scoring: Scoring) -> None:
    """Open the cockpit on a job, or on the latest of a folder of jobs. The word `cockpit` may be left out.

    \b
    Examples:
      trialtop
      trialtop jobs/tb2
    """
    if not has_terminal():
        from trialtop.cli.watch import status_lines

        click.echo("\n".join(status_lines(path, jobs_dir, scoring)))
        note("The cockpit needs a terminal. Over SSH, ask for one: ssh -t HOST trialtop")
    else:
        open_cockpit(*find_folder_and_job(path, jobs_dir), scoring)


def open_cockpit(
    jobs_dir: Path, job: Path | None, scoring: Scoring | None = None, warnings: Sequence[str] = ()
) -> None:
    """`warnings` are repeated on screen, since the cockpit covers what was printed."""
    gc.disable()  # what imports make lives for good, and searching it for garbage costs a tenth of the start
    from trialtop.ui.terminal import run_cockpit

    gc.freeze()
    gc.enable()

    settings = load_settings()
    app = run_cockpit(jobs_dir.absolute(), job, replace(settings, scoring=scoring or settings.scoring), warnings)
    for watched in app.cockpit.jobs:
        if watched.state.live:
            note(f"{watched.name} goes on. To come back: {shlex.join(['trialtop', safe_line(str(watched.path))])}")
    sys.exit(app.return_code)
