"""Options and prompts that several commands share."""

import sys
from pathlib import Path

import click

from trialtop.model.errors import Refusal
from trialtop.sources.settings import load_settings

jobs_dir_option = click.option(
    "--jobs-dir",
    type=click.Path(path_type=Path),
    default=lambda: load_settings().jobs_dir,
    help="The folder of jobs.  [default: ./jobs]",
)
job_argument = click.argument("job", required=False)
yes_option = click.option("--yes", "-y", is_flag=True, help="Go ahead without asking.")


def has_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def note(message: str) -> None:
    click.echo(message, err=True)


def require_consent(question: str, *, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise Refusal(f"{question} There is no terminal to ask on: add --yes.")
    if not click.confirm(question, err=True):
        raise Refusal("Nothing was done.")
