"""Builds a summary, comparison or ledger, and saves it."""

from collections.abc import Sequence

from trialtop.core.job import Job
from trialtop.report import comparison, ledger, summary
from trialtop.report.document import Report
from trialtop.report.formats import save as save
from trialtop.report.formats import scp_command as scp_command


def summarise(job: Job) -> Report:
    return summary.summary(job)


def compare(jobs: Sequence[Job]) -> Report:
    return comparison.comparison(jobs)


def list_calls(jobs: Sequence[Job]) -> Report:
    return ledger.ledger(jobs)
