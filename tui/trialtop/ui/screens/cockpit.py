"""The main screen: five panels on one job, or on the jobs of one grid."""

import time
from collections.abc import Iterable, Sequence
from functools import partialmethod
from pathlib import Path

from textual.containers import Container
from textual.widget import Widget

from trialtop.model.job import Job
from trialtop.model.machine import Reading
from trialtop.model.openrouter import Account
from trialtop.model.step import Steps
from trialtop.model.trial import State, Trial
from trialtop.sources.folders import list_jobs
from trialtop.ui.absence import Absence
from trialtop.ui.background import Poller
from trialtop.ui.feeds import ChosenSteps, GridFeed
from trialtop.ui.lines import Line, wrap
from trialtop.ui.screens.job_page import JobPage
from trialtop.ui.screens.page import labels
from trialtop.ui.views.header import notice_lines, outlook_line, progress_lines, title_line
from trialtop.ui.views.trials import short_task, verdict_lines
from trialtop.ui.widgets.bars import Banner
from trialtop.ui.widgets.gauges import ContainersPanel, HostPanel, OpenRouterPanel
from trialtop.ui.widgets.panel import FAR, Panel
from trialtop.ui.widgets.steps import StepsPanel
from trialtop.ui.widgets.trials import TrialsPanel


class Cockpit(JobPage):
    KIND = "cockpit"

    def __init__(self, path: Path | None) -> None:
        super().__init__()
        self.jobs: tuple[Job, ...] = ()
        self.path = path
        self.trials = TrialsPanel("1 Trials", "trials")
        self.steps = StepsPanel("2 Steps", self._after_steps, "steps")
        self.openrouter = OpenRouterPanel("3 OpenRouter", id="openrouter")
        self.host = HostPanel("4 Host", "host")
        self.containers = ContainersPanel("5 Containers", "containers")
        self._panels: list[Panel] = [self.trials, self.steps, self.openrouter, self.host, self.containers]
        self._header = Banner(self._header_lines)
        self._zoomed = False
        self._listed: list[Path] | None = None
        self._absence = Absence()
        self._job_poller: Poller[tuple[Job, ...]] | None = None
        self._gauges_started = False

    def content(self) -> Iterable[Widget]:
        work, gauges = Container(*self._panels[:2], id="work"), Container(*self._panels[2:], id="gauges")
        return self._header, Container(work, gauges, id="panels")

    def on_mount(self) -> None:
        self._chosen_steps = ChosenSteps(self.app.settings.scoring, self.app.engine, keep=500)
        self._steps_poller = self.poll(self._chosen_steps.poll, self._show_steps, 0.25)
        if self.path:
            self.switch_to(self.path)
        jobs_dir = self.app.jobs_dir
        self.poll(lambda: list_jobs(jobs_dir), self._jobs_listed, 3)
        self.set_interval(1, self._tick)

    def on_unmount(self) -> None:
        self._absence.leave()

    @property
    def job(self) -> Job | None:
        trial = self.trials.chosen
        return next((job for job in self.jobs if not trial or job.name == trial.arm.job), None)

    def jobs_to_compare(self) -> Sequence[Path]:
        return [job.path for job in self.jobs or [self.chosen_job()]]

    def offered(self) -> dict[str, str]:
        if not self.jobs:
            return labels("new-run", "doctor", "clean", "help", "quit")
        looking = labels("summary", "clean", "jobs", "filter", "open", "zoom", "sort", "guards", "palette")
        leaving = "leave (the run goes on)" if self.size.width >= 118 and self._live else "leave"
        return labels("new-run") | self.job_keys() | looking | labels("help") | {"quit": leaving}

    def switch_to(self, path: Path) -> None:
        if self._job_poller:
            self._job_poller.stop()
        self._absence.leave()
        self.path, self.jobs, self._absence = path, (), Absence()
        self.trials.search, self.trials.following, self.trials.empty = "", True, "Reading…"
        self.trials.show_jobs(())
        self._job_poller = self.poll(
            GridFeed(path, self.app.settings.scoring, self.app.engine).poll, self._show_jobs, 1
        )

    def read_now(self) -> None:
        if self._job_poller:
            self._job_poller.wake()

    @property
    def _live(self) -> bool:
        return any(job.state.live for job in self.jobs)

    def _jobs_listed(self, paths: list[Path]) -> None:
        watched = {self.path, *(job.path for job in self.jobs)}
        new = [path for path in paths if path not in watched and self._listed is not None and path not in self._listed]
        self._listed = paths
        if not self.path and paths:
            self.switch_to(paths[0])
        elif new and not self._live and self.is_active and self.trials.following:
            self.switch_to(new[0])
        elif new:
            self.app.tell(f"A new job is here: {new[0].name}. {self.app.hint('jobs')} lists the jobs.")
        elif not self.path:
            self.trials.empty = (
                f"No job in {self.app.jobs_dir} yet.\n\n{self.app.hint('new-run')} starts one, and "
                f"{self.app.hint('doctor')} checks this machine.\n\n`trialtop demo` needs no Docker or key."
            )
            self._start_gauges()
            self.redraw()

    def _show_jobs(self, jobs: tuple[Job, ...]) -> None:
        was_live, asked = self._live, self.jobs and self.jobs[0].launch and self.jobs[0].launch.asking
        same_states = [job.state for job in jobs] == [job.state for job in self.jobs]
        self.jobs = jobs
        self.trials.empty = "No trial matches." if any(job.trials for job in jobs) else self._why_no_trials(jobs[0])
        self.trials.show_jobs(jobs)
        self.containers.sandbox = jobs[0].sandbox
        self._absence.look(jobs)
        self._follow_cursor()
        if not (self._live and same_states):  # else the next second's tick draws the rest
            self._draw_all()
        self.call_after_refresh(self._start_gauges)
        if any(job.unread for job in jobs):
            self.read_now()
        if self._live and jobs[0].launch and jobs[0].launch.asking and not asked:
            self.job_actions.ask_consent(jobs[0], jobs[0].launch.asking)
        if was_live and not self._live:
            self._ended()

    def _why_no_trials(self, job: Job) -> str:
        if job.state.live:
            return "Harbor is starting. It can take half a minute to load its agent and fetch the tasks."
        return (job.launch and job.launch.failure) or "This job has no trials."

    def _ended(self) -> None:
        self.app.bell()
        if not self.is_active:
            self.app.tell(f"{self.jobs[0].name} has ended: {self.jobs[0].state}.", 15)
        elif any(job.trials for job in self.jobs):
            self.do_compare() if len(self.jobs) > 1 else self.do_summary()

    def _start_gauges(self) -> None:
        """Only after the first trials are painted: Docker's and OpenRouter's libraries take a while to load."""
        if self._gauges_started:
            return
        self._gauges_started = True
        from trialtop.sources.containers import ContainerWatcher
        from trialtop.sources.host import HostSampler
        from trialtop.sources.openrouter import AccountWatcher

        engine, jobs_dir = self.app.engine, self.app.jobs_dir
        self.poll(HostSampler(jobs_dir, engine.data_paths).sample, self.host.add, 2)
        self.poll(ContainerWatcher(engine, jobs_dir).poll, self.containers.show_reading, 3)
        self.poll(AccountWatcher().poll, self._show_account, 1)

    def _tick(self) -> None:
        self._absence.still_here()
        if self._live or int(time.monotonic()) % 10 == 0:  # with nothing running, only ages move
            self._draw_all()

    def _show_account(self, reading: Reading[Account]) -> None:
        self.openrouter.account = reading
        self.openrouter.show_jobs(self.jobs)

    def _draw_all(self) -> None:
        self.openrouter.show_jobs(self.jobs)
        if self.is_current:
            self.redraw()

    def on_screen_resume(self) -> None:
        self.redraw()

    def _header_lines(self, width: int) -> list[Line]:
        if not self.jobs:
            return [[("trialtop", "title"), (f" · {self.path.name if self.path else 'no job yet'}", "muted")], []]
        now, news = time.time(), self._absence.news
        lines = [title_line(self.jobs, now), *progress_lines(self.jobs, width)]
        lines += filter(None, [outlook_line(self.jobs, now)])
        lines += notice_lines(self.jobs, now, self.app.hint, width)
        return lines + (wrap(f"{news} {self.app.hint('events')} lists events.", width, "accent")[:3] if news else [])

    def on_table_moved(self) -> None:
        self._follow_cursor()

    def _follow_cursor(self) -> None:
        trial, job = self.trials.chosen, self.job
        self.steps.live = bool(trial and trial.state is State.RUNNING)
        wanted = (job.path / trial.name, trial.arm.agent, self.steps.live) if job and trial and trial.name else None
        before, self._chosen_steps.wanted = self._chosen_steps.wanted, wanted
        self.steps.subject = short_task(trial) if trial else ""
        self.containers.trial = trial.name if trial else None
        self.containers.redraw()
        if (before and before[0]) != (wanted and wanted[0]):
            self.steps.show(Steps())
            self.steps.move(FAR)
        if wanted != before:
            self._steps_poller.wake()
        self.steps.redraw()

    def _show_steps(self, read: tuple[object, Steps]) -> None:
        if read[0] == self._chosen_steps.wanted:
            self.steps.show(read[1])

    def _after_steps(self, width: int) -> list[Line]:
        trial: Trial | None = self.trials.chosen
        return verdict_lines(trial, width) if trial else wrap("The chosen trial's steps stream here.", width, "muted")

    def _go_to(self, index: int) -> None:
        chosen = self._panels[index % len(self._panels)]
        self.query_one("#panels").set_class(self._zoomed, "zoomed")
        for panel in self._panels:
            panel.display = not self._zoomed or panel is chosen
        for group in self.query("#work, #gauges"):
            group.display = not self._zoomed or group is chosen.parent
        self.set_focus(chosen)

    def _go_by(self, step: int) -> None:
        self._go_to(step + next((n for n, panel in enumerate(self._panels) if panel is self.focused), 0))

    do_panel_trials = partialmethod(_go_to, 0)
    do_panel_steps = partialmethod(_go_to, 1)
    do_panel_openrouter = partialmethod(_go_to, 2)
    do_panel_host = partialmethod(_go_to, 3)
    do_panel_containers = partialmethod(_go_to, 4)
    do_next = partialmethod(_go_by, 1)
    do_previous = partialmethod(_go_by, -1)

    def do_zoom(self) -> None:
        self._zoomed = not self._zoomed
        self._go_by(0)

    def do_back(self) -> None:
        if self._zoomed:
            self.do_zoom()
        else:
            self._absence.news = ""
            self._filter("")

    def do_filter(self) -> None:
        from trialtop.ui.screens.prompt import Prompt

        self.app.open(Prompt("Filter", self.trials.search, "task, state or cause", self._filter))

    def _filter(self, search: str) -> None:
        self.trials.search = search
        self.trials.sort_and_filter()
        self._follow_cursor()
        self._header.redraw()

    def do_sort(self) -> None:
        self.trials.next_order()
        self._follow_cursor()

    def do_follow(self) -> None:
        self.trials.following = True
        self._filter(self.trials.search)
        self.steps.move(FAR)

    def do_unfold(self) -> None:
        self.steps.do_unfold()

    def do_open(self) -> None:
        from trialtop.ui.screens.trial import TrialPage

        if self.job and self.trials.chosen:
            self.app.open(TrialPage(self.job, self.trials.chosen))

    def do_stop_trial(self) -> None:
        self.job_actions.stop_trial(self.chosen_job(), self.trials.chosen)

    def do_events(self) -> None:
        self._absence.news = ""
        super().do_events()
