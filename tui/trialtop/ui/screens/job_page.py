"""A screen with a chosen job, and the ways from it to other screens. Those are imported on first use."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from trialtop.actions.remembered import recall
from trialtop.core.errors import Refusal
from trialtop.core.job import Job, JobState
from trialtop.core.launch import RunRequest
from trialtop.core.record import Event
from trialtop.jobs.record import read_records
from trialtop.ui.screens.page import Page, labels

if TYPE_CHECKING:
    from trialtop.ui.screens.job_actions import JobActions


class JobPage(Page):
    @property
    def job(self) -> Job | None:
        raise NotImplementedError

    def jobs_to_compare(self) -> Sequence[Path]:
        raise NotImplementedError

    def chosen_job(self) -> Job:
        if self.job is None:
            raise Refusal(f"There is no job yet. {self.app.hint('new-run')} starts one.")
        return self.job

    @property
    def job_actions(self) -> "JobActions":
        from trialtop.ui.screens.job_actions import JobActions

        return JobActions(self)

    def doers(self) -> Iterator[object]:
        yield from super().doers()
        yield self.job_actions

    def job_keys(self) -> dict[str, str]:
        """What can be done to the job in its present state."""
        job = self.job
        if job is None or job.state is JobState.UNKNOWN:
            return {}
        if job.state is JobState.CANCELLING:
            return {"cancel": "force stop"}
        if job.state.live:
            return labels("cancel") | {"pause": "go on" if job.state is JobState.PAUSED else "pause"}
        if job.state is not JobState.FINISHED:
            return labels("resume" if job.trials else "run-again")
        if job.record and job.record.sample:
            return labels("start-sweep")
        return labels("retry") if job.counts.errored + job.counts.lost else {}

    def do_new_run(self) -> None:
        from trialtop.ui.screens.new_run import NewRun

        blank = RunRequest((), self.app.jobs_dir, self.app.settings.guards)
        self.app.open(NewRun("New run", recall().last_run or blank))

    def do_run_again(self) -> None:
        from trialtop.actions.rerun import request_like
        from trialtop.ui.screens.new_run import NewRun

        job = self.chosen_job()
        self.app.open(NewRun(f"New run, like {job.name}", request_like(job, self.app.settings)))

    def do_start_sweep(self) -> None:
        from trialtop.actions.rerun import sweep_of
        from trialtop.ui.screens.launching import review

        review(self, sweep_of(self.chosen_job(), self.app.settings))

    def do_clean(self) -> None:
        from trialtop.ui.screens.clean import Clean

        self.app.open(Clean())

    def do_jobs(self) -> None:
        from trialtop.ui.screens.jobs import Jobs

        self.app.open(Jobs())

    def do_summary(self) -> None:
        self.open_report("Summary", [self.chosen_job().path])

    def do_compare(self) -> None:
        paths = self.jobs_to_compare()
        if len(paths) < 2 and len({trial.arm for trial in self.chosen_job().trials}) < 2:
            raise Refusal(f"Mark the jobs to compare first, with {self.app.hint('mark')} in the list of jobs.")
        self.open_report("Comparison", paths)

    def do_ledger(self) -> None:
        self.open_report("Ledger", self.jobs_to_compare())

    def do_events(self) -> None:
        from trialtop.ui.screens.text import TextPage
        from trialtop.ui.views.events import event_lines

        job = self.chosen_job()
        self.app.open(TextPage(f"Events · {job.name}", lambda: read_records(job.path, Event), event_lines, live=True))

    def do_doctor(self) -> None:
        from trialtop.launch.checks import doctor
        from trialtop.ui.screens.text import TextPage
        from trialtop.ui.views.findings import finding_lines

        settings, jobs_dir = self.app.settings, self.app.jobs_dir
        self.app.open(TextPage("Doctor", lambda: doctor(settings, jobs_dir), finding_lines))

    def open_report(self, title: str, paths: Sequence[Path]) -> None:
        from trialtop.ui.screens.report import ReportPage

        if isinstance(self, ReportPage):
            self.close()
        self.app.open(ReportPage(title, paths))
