"""The cockpit's five panels: which has the focus, and how the cursor in Trials ties the others to it."""

from collections.abc import Sequence
from functools import partialmethod

from textual.containers import Container
from textual.widget import Widget

from trialtop.actions.watch import ChosenSteps, Gauges
from trialtop.core import machine
from trialtop.core.job import Job, JobState
from trialtop.core.step import Steps
from trialtop.core.trial import State
from trialtop.ui.lines import Line, wrap
from trialtop.ui.screens.page import Page
from trialtop.ui.views.trials import short_task, verdict_lines
from trialtop.ui.widgets.gauges import ContainersPanel, HostPanel, OpenRouterPanel
from trialtop.ui.widgets.panel import FAR, Panel
from trialtop.ui.widgets.steps import StepsPanel
from trialtop.ui.widgets.trials import TrialsPanel

_STEPS_KEPT = 500


class Panels(Widget):
    def __init__(self, page: Page) -> None:
        self.trials = TrialsPanel("1 Trials", "trials")
        self.steps = StepsPanel("2 Steps", self._after_steps, "steps")
        self.openrouter = OpenRouterPanel("3 OpenRouter", id="openrouter")
        self.host = HostPanel("4 Host", "host")
        self.containers = ContainersPanel("5 Containers", "containers")
        self._all: list[Panel] = [self.trials, self.steps, self.openrouter, self.host, self.containers]
        self._page = page
        self._jobs: Sequence[Job] = ()
        self._gauges_started = False
        super().__init__(Container(*self._all[:2], id="work"), Container(*self._all[2:], id="gauges"), id="panels")

    @property
    def job(self) -> Job | None:
        """The chosen trial's."""
        trial = self.trials.chosen
        return next((job for job in self._jobs if not trial or job.name == trial.arm.job), None)

    def on_mount(self) -> None:
        self._chosen_steps = ChosenSteps(self._page.app.feeds, _STEPS_KEPT)
        self._steps_poller = self._page.poll(self._chosen_steps.poll, self._show_steps, 0.25)

    def show_jobs(self, jobs: Sequence[Job], empty: str) -> None:
        self._jobs = self.openrouter.jobs = jobs
        self.trials.empty = empty
        self.trials.show_jobs(jobs)
        self.containers.elsewhere = jobs[0].sandbox if jobs and not self._page.app.feeds.reaches(jobs[0]) else ""
        self._follow_cursor()

    def start_gauges(self) -> None:
        """Once the first trials are painted: Docker's and OpenRouter's libraries take a while to load."""
        if not self._gauges_started:
            self._gauges_started = True
            self.set_timer(0.2, lambda: self._page.fetch(self._page.app.feeds.gauges, self._poll_gauges))

    def _poll_gauges(self, gauges: Gauges) -> None:
        self._page.poll(gauges.host, self.host.add, 2)
        self._page.poll(gauges.containers, self._show_containers, 3)
        self._page.poll(gauges.account, self.openrouter.show_account, 1)

    def _show_containers(self, reading: machine.Reading[tuple[machine.Container, ...]]) -> None:
        before = self.orphans
        self.containers.show_reading(reading)
        if self.orphans != before:
            self._page.redraw()

    @property
    def orphans(self) -> int:
        """Containers that run on though their job is dead."""
        running = [each.trial for each in self.containers.items if each.leftover and each.state == "running"]
        dead = (job for job in self._jobs if running and job.state is JobState.DEAD)
        return sum(running.count(trial.folder) for job in dead for trial in job.trials if trial.id)

    def on_table_moved(self) -> None:
        self._follow_cursor()

    def _follow_cursor(self) -> None:
        trial = self.trials.chosen
        self.steps.live = bool(trial and trial.state is State.RUNNING)
        before = self._chosen_steps.wanted
        self._chosen_steps.choose(trial)
        wanted = self._chosen_steps.wanted
        self.steps.subject = short_task(trial) if trial else ""
        self.containers.trial = trial.folder if trial else None
        self.containers.redraw()
        if (before and before[0]) != (wanted and wanted[0]):
            self.steps.show(Steps())
            self.steps.move(FAR)
        if wanted != before:
            self._steps_poller.read_now()
        self.steps.redraw()

    def _show_steps(self, read: tuple[object, Steps]) -> None:
        if read[0] == self._chosen_steps.wanted:
            self.steps.show(read[1])

    def _after_steps(self, width: int) -> list[Line]:
        trial = self.trials.chosen
        return verdict_lines(trial, width) if trial else wrap("The chosen trial's steps stream here.", width, "muted")

    def _go_to(self, index: int) -> None:
        chosen = self._all[index % len(self._all)]
        zoomed = self.has_class("zoomed")
        for panel in self._all:
            panel.display = not zoomed or panel is chosen
        for group in self.query("#work, #gauges"):
            group.display = not zoomed or group is chosen.parent
        self._page.set_focus(chosen)

    def _go_by(self, step: int) -> None:
        self._go_to(step + next((n for n, panel in enumerate(self._all) if panel is self._page.focused), 0))

    do_panel_trials = partialmethod(_go_to, 0)
    do_panel_steps = partialmethod(_go_to, 1)
    do_panel_openrouter = partialmethod(_go_to, 2)
    do_panel_host = partialmethod(_go_to, 3)
    do_panel_containers = partialmethod(_go_to, 4)
    do_next = partialmethod(_go_by, 1)
    do_previous = partialmethod(_go_by, -1)

    def do_zoom(self) -> None:
        self.toggle_class("zoomed")
        self._go_by(0)

    def step_back(self) -> None:
        self.do_zoom() if self.has_class("zoomed") else self._filter("")

    def do_filter(self) -> None:
        from trialtop.ui.screens.prompt import Prompt

        self._page.app.open(Prompt("Filter", self.trials.search, "task, state or cause", self._filter))

    def _filter(self, search: str) -> None:
        self.trials.search = search
        self.trials.sort_and_filter()
        self._follow_cursor()

    def do_sort(self) -> None:
        self.trials.next_order()
        self._follow_cursor()

    def do_follow(self) -> None:
        self.trials.following = True
        self._filter(self.trials.search)
        self.steps.move(FAR)

    def do_unfold(self) -> None:
        self.steps.do_unfold()
