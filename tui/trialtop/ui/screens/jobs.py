"""Every job of the folder, live or past."""

import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from textual.widget import Widget

from trialtop.actions.watch import JobList
from trialtop.core import units
from trialtop.core.errors import Refusal
from trialtop.core.job import Job
from trialtop.core.text import safe_line
from trialtop.ui.columns import Column
from trialtop.ui.lines import Span, clip_front, matches
from trialtop.ui.screens.job_page import JobPage
from trialtop.ui.screens.page import labels
from trialtop.ui.screens.prompt import Prompt
from trialtop.ui.screens.report import ReportPage
from trialtop.ui.views.header import ROLE_OF, described_arms
from trialtop.ui.views.trials import cost
from trialtop.ui.widgets.table import Table


class Jobs(JobPage):
    KIND = "jobs"

    def __init__(self) -> None:
        super().__init__()
        self._marked: list[Path] = []
        self._search = ""
        self._listing: tuple[list[Job], int] = [], 0
        mark = Column[Job]("", 1, lambda job: ("■" if job.path in self._marked else "", "accent"))
        self._table = Table("Jobs", [mark, *_COLUMNS], lambda job: job.path)

    def content(self) -> Iterable[Widget]:
        yield self._table

    @property
    def job(self) -> Job | None:
        return self._table.chosen

    def jobs_to_compare(self) -> Sequence[Path]:
        return self._marked or self._feed.grids[self.chosen_job().path]

    def offered(self) -> dict[str, str]:
        looking = labels("open", "summary", "mark", "compare")
        return looking | self.job_keys() | labels("new-run", "run-again", "filter", "grep", "clean") | super().offered()

    def on_mount(self) -> None:
        self._feed = JobList(self.app.feeds)
        self._poller = self.poll(self._feed.poll, self._show, 2)

    def on_table_moved(self) -> None:
        self.key_bar.redraw()

    def do_open(self) -> None:
        self.app.show_job(self.chosen_job().path)

    def do_mark(self) -> None:
        path = self.chosen_job().path
        self._marked.remove(path) if path in self._marked else self._marked.append(path)
        self._table.move(1)

    def do_compare(self) -> None:
        if len(paths := self.jobs_to_compare()) < 2 and not self._marked:
            raise Refusal(f"Mark the jobs to compare first, with {self.app.hint('mark')} in the list of jobs.")
        self.app.open(ReportPage("Comparison", paths))

    def do_filter(self) -> None:
        self.app.open(Prompt("Filter", self._search, "name, state, agent or model", self._filter))

    def do_back(self) -> None:
        self._filter("") if self._search else self.close()

    def _filter(self, search: str) -> None:
        self._search = search
        self._show(self._listing)

    def _show(self, listing: tuple[list[Job], int]) -> None:
        jobs, unread = self._listing = listing
        notes = [
            safe_line(str(self.app.jobs_dir)),
            f"/{self._search}" if self._search else "",
            f"reading {unread:,} more" if unread else "",
        ]
        self._table.note = " · ".join(filter(None, notes))
        self._table.empty = "No job matches." if jobs else f"No job yet. {self.app.hint('new-run')} starts one."
        self._table.show([job for job in jobs if matches(self._search, _words(job))])
        self.key_bar.redraw()
        if unread:
            self._poller.read_now()


def _words(job: Job) -> str:
    return " ".join((job.name, job.state, *(arm.id for arm in job.arms)))


def _done(job: Job) -> Span:
    counts = job.counts
    return "…" if job.unread else f"{counts.planned - counts.pending - counts.running}/{counts.planned}", ""


def _rate(job: Job) -> Span:
    counts = job.counts
    if job.unread or not counts.attempted:
        return "", ""
    return counts.rate_range(0) + (" partial" if counts.partial else ""), "strong"


def _started(job: Job) -> Span:
    return time.strftime("%b %d %H:%M", time.localtime(job.started)) if job.started else "", "muted"


_COLUMNS: list[Column[Job]] = [
    Column("job", 24, lambda job: (job.name, ""), grows_to=44, shorten=clip_front),
    Column("state", 10, lambda job: (job.state, ROLE_OF[job.state])),
    Column("done", 7, _done, right=True, grows_to=11),
    Column("pass", 15, _rate),
    Column("cost", 8, lambda job: (cost(job.spent, "*"), ""), right=True),
    Column("time", 6, lambda job: (units.duration(job.active), ""), right=True, drop=1),
    Column("agent", 14, lambda job: (described_arms([job])[0].rpartition(":")[2], "muted"), drop=3),
    Column("model", 16, lambda job: (described_arms([job])[1].rpartition("/")[2], "muted"), grows_to=40, drop=2),
    Column("started", 12, _started, drop=4),
]
