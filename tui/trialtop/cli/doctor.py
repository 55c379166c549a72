"""`trialtop doctor`."""

from collections.abc import Iterable
from pathlib import Path

import click

from trialtop.actions.doctor import examine
from trialtop.cli.common import harbor_option, jobs_dir_option, json_option, print_json
from trialtop.core.errors import Refusal
from trialtop.core.launch import Finding, Severity
from trialtop.core.settings_file import load_settings
from trialtop.core.units import plural


def finding_lines(findings: Iterable[Finding]) -> list[str]:
    lines = []
    for finding in findings:
        lines.append(f"{finding.severity:8} {finding.check:9} {finding.message}")
        if finding.fix:
            lines.append(f"{'':18} fix: {finding.fix}")
    return lines


@click.command()
@jobs_dir_option
@harbor_option
@json_option
def doctor(jobs_dir: Path, harbor: str | None, as_json: bool) -> None:
    """Check that this machine is fit to run a sweep.

    It changes nothing: each finding comes with its fix. It exits with 1 if a sweep in local Docker is sure to fail.

    \b
    Example:
      trialtop doctor --json
    """
    findings = examine(load_settings(), jobs_dir, harbor)
    blockers = sum(finding.severity is Severity.BLOCKER for finding in findings)
    if as_json:
        keys = ("check", "severity", "message", "fix")
        print_json(ok=not blockers, findings=[{key: getattr(each, key) for key in keys} for each in findings])
    else:
        click.echo("\n".join(finding_lines(findings)))
    if blockers:
        raise Refusal(f"{plural(blockers, 'finding')} would stop a sweep.")
