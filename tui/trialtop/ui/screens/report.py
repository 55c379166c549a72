"""A summary, comparison or ledger, with keys that save and copy it."""

import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from textual import events
from textual.widget import Widget

from trialtop.actions.reports import compare, list_calls, save, scp_command, summarise
from trialtop.core.errors import Refusal
from trialtop.core.job import Job, JobState
from trialtop.core.text import safe
from trialtop.jobs.job import read_job
from trialtop.jobs.liveness import liveness
from trialtop.report.document import Line as ReportLine
from trialtop.report.document import Report
from trialtop.report.formats import render
from trialtop.report.text import continued, lines
from trialtop.ui.lines import Line, wrap
from trialtop.ui.screens.job_page import JobPage
from trialtop.ui.screens.page import labels
from trialtop.ui.screens.trial import TrialPage
from trialtop.ui.widgets.bars import Banner
from trialtop.ui.widgets.report import ReportPanel

_BUILDERS: dict[str, Callable[[Sequence[Job]], Report]] = {
    "Summary": lambda jobs: summarise(jobs[0]),
    "Comparison": compare,
    "Ledger": list_calls,
}
_LIVE_SECONDS = 15
_LONGEST_COPY = 74_000  # bytes; many terminals drop a longer OSC 52


class ReportPage(JobPage):
    KIND = "report"

    def __init__(self, title: str, paths: Sequence[Path]) -> None:
        super().__init__()
        self._panel = ReportPanel(title)
        self._banner = Banner(self._saved_lines, margin="")  # a space would split a path that is pasted
        self._paths = paths
        self._jobs: list[Job] = []
        self._report: Report | None = None
        self._saved: list[Path] = []
        self._latest: tuple[list[Job], Report | None] = [], None
        self._states: list[JobState] = []
        self._due = 0.0

    def content(self) -> Iterable[Widget]:
        self._banner.display = False
        return self._panel, self._banner

    @property
    def job(self) -> Job | None:
        link = self._panel.link
        return next((job for job in self._jobs if not link or job.path == link.parent), None)

    def jobs_to_compare(self) -> Sequence[Path]:
        return self._paths

    def offered(self) -> dict[str, str]:
        opening = {"open": "open trial"} if self._panel.link else {}
        job = self.job
        grid = {job.path.name, *(job.record.grid if job.record else ())} if job else set()
        acting = self.job_keys() if grid.issuperset(path.name for path in self._paths) else {}
        rest = labels("save", "copy", "new-run", "clean", "jobs", "run-again", "quit", "help")
        return acting | opening | rest | {"back": "cockpit" if len(self.app.screen_stack) == 2 else "back"}

    def on_mount(self) -> None:
        self._app = self.app  # `app` is not for other threads
        self.poll(self._read, self._built, 1, lambda problem: self._panel.say(problem, "warning"))

    def _read(self) -> tuple[list[Job], Report | None]:
        """Builds the report again when a job's state changes, and now and then while one runs."""
        watched = {job.path: job for job in self._app.watched_jobs if not job.unread}
        states = [(watched.get(path) or liveness(path)).state for path in self._paths]
        if states != self._states or (any(state.live for state in states) and time.monotonic() > self._due):
            self._states, self._due = states, time.monotonic() + _LIVE_SECONDS
            jobs = [watched.get(path) or read_job(path, self._app.settings.scoring) for path in self._paths]
            self._latest = jobs, _BUILDERS[self._panel.title](jobs)
        return self._latest

    def _built(self, built: tuple[list[Job], Report | None]) -> None:
        self._jobs, self._report = built
        self._lay_out()

    def on_report_panel_moved(self) -> None:
        self.key_bar.redraw()

    def on_resize(self, event: events.Resize) -> None:
        self._lay_out()

    def _lay_out(self) -> None:
        width = self.size.width

        def show(drawn: list[ReportLine]) -> None:
            if width == self.size.width and report is self._report:
                self._panel.show_report(drawn)

        if report := self._report:
            self.fetch(lambda: lines(report, width - 4), show)

    def do_open(self) -> None:
        if (job := self.job) and (link := self._panel.link):
            self.app.open(TrialPage(job, next(trial for trial in job.trials if trial.folder == link.name)))

    def do_save(self) -> None:
        report = self._ready()
        self.app.act(lambda: save(report, Path("trialtop-reports")), self._show_saved)

    def do_copy(self) -> None:
        text = render(self._ready(), "md")
        if len(text.encode()) > _LONGEST_COPY:
            raise Refusal(f"This report is too long for a terminal's clipboard. {self.app.hint('save')} saves it.")
        self.app.copy_to_clipboard(text)
        self.app.tell("Sent to your clipboard as Markdown. In tmux that needs: set -s set-clipboard on")

    def _ready(self) -> Report:
        if self._report is None:
            raise Refusal("The report is not ready yet.")
        return self._report

    def _show_saved(self, paths: list[Path]) -> None:
        self._saved = paths
        self._banner.display = True

    def _saved_lines(self, width: int) -> list[Line]:
        if not self._saved:
            return []
        said = f"Saved as {', '.join(path.suffix[1:] for path in self._saved)}. To fetch them, on your own computer:"
        command = continued([safe(word) for word in scp_command(self._saved)], width)
        return wrap(said, width, "ok") + [[(row, "command")] for row in command]
