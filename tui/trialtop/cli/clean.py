"""`trialtop clean`."""

from collections.abc import Sequence
from pathlib import Path

import click

from trialtop.cli.common import jobs_dir_option, require_consent, yes_option
from trialtop.core import units
from trialtop.core.errors import Refusal
from trialtop.core.machine import Removable
from trialtop.launch.cleanup import remove, survey


@click.command()
@click.option("--dry-run", is_flag=True, help="Only list what would go.")
@yes_option
@jobs_dir_option
def clean(dry_run: bool, yes: bool, jobs_dir: Path) -> None:
    """Show, then free, what Harbor left: its cache, and the containers, networks and images of ended jobs.

    Job folders are never touched, and the cache stays while any Harbor job runs.

    \b
    Example:
      trialtop clean --dry-run
    """
    items = survey(jobs_dir)
    going = [item for item in items if not item.refused]
    _show("To remove:", going)
    _show("Kept:", [item for item in items if item.refused])
    if not going:
        click.echo("Nothing can be removed now." if items else "Nothing to clean.")
        return
    total = f"{units.plural(len(going), 'item')}, about {units.size(sum(item.size or 0 for item in going))}"
    if dry_run:
        click.echo(f"Would remove {total}.")
        return
    require_consent(f"Remove {total}?", yes=yes)
    freed = remove(going, jobs_dir)
    click.echo(freed.description)
    if freed.kept:
        _show("Not removed:", freed.kept)
        raise Refusal(f"{units.plural(len(freed.kept), 'item')} could not be removed.")


def _show(title: str, items: Sequence[Removable]) -> None:
    if items:
        click.echo(title)
    width = max((len(item.name) for item in items), default=0)
    for item in items:
        click.echo(f"  {item.kind:9}  {item.name:{width}}  {units.size(item.size):>9}  {item.refused or item.reason}")
