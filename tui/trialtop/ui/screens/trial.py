"""One trial, whole: its steps, instruction, verifier output, exception and log."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import accumulate

from textual import events
from textual.widget import Widget

from trialtop.actions.watch import ChosenSteps, detail_of
from trialtop.core.errors import Refusal
from trialtop.core.job import Job
from trialtop.core.places import TrialAt
from trialtop.core.trial import State, Trial, TrialDetail
from trialtop.ui.screens.job_page import JobPage
from trialtop.ui.screens.page import labels
from trialtop.ui.screens.prompt import Prompt
from trialtop.ui.views.trial import TABS, header_lines, tab_line, text_lines
from trialtop.ui.widgets.bars import Banner
from trialtop.ui.widgets.panel import TextPanel
from trialtop.ui.widgets.steps import StepsPanel

STEPS_KEPT = 5000


class TrialPage(JobPage):
    KIND = "trial"

    def __init__(self, listed: Sequence[TrialAt], index: int = 0, moved: Callable[[int], object] | None = None) -> None:
        """Opens one of a list. `moved` is told the index of each other one that the user goes on to."""
        super().__init__()
        job, trial = listed[index][:2]
        if trial.path is None:
            raise Refusal(f"{trial.task} has not started, so there is nothing to show yet.")
        self._job, self._trial = job, trial
        self._detail = TrialDetail()
        self._tab = 0
        self._steps = StepsPanel(TABS[0], lambda width: [])
        self._texts = [TextPanel(tab) for tab in TABS[1:]]
        self._panels: list[StepsPanel | TextPanel] = [self._steps, *self._texts]
        self._tabs = Banner(lambda width: [tab_line(TABS[self._tab])])

    def content(self) -> Iterable[Widget]:
        for panel in self._texts:
            panel.display = False
        return Banner(lambda width: header_lines(self._trial, self._detail, width)), self._tabs, *self._panels

    @property
    def job(self) -> Job:
        return self._job

    @property
    def trial(self) -> Trial:
        return self._trial

    def offered(self) -> dict[str, str]:
        matching = labels("next-match", "previous-match") if self._steps.needle else {}
        stopping = labels("stop-trial") if self._trial.state is State.RUNNING else {}
        return {"next": "next tab", **labels("search"), **matching, **labels("unfold"), **stopping, **super().offered()}

    def on_mount(self) -> None:
        self._feed = ChosenSteps(self.app.feeds, STEPS_KEPT)
        self._tick()
        if self._trial.state is not State.RUNNING:
            self._steps.do_top()
        self.poll(self._feed.poll, lambda read: self._steps.show(read[1]), 0.25)
        self.poll(lambda: detail_of(self._trial), self._show_detail, 3 if self._steps.live else 3600)
        self.set_interval(1, self._tick)

    def on_click(self, event: events.Click) -> None:
        if self._tabs.region.contains_point(event.screen_offset):
            ends = accumulate(len(text) for text, _ in tab_line(""))
            self._go_to(next((n for n, end in enumerate(ends) if event.screen_x <= end), self._tab))

    def do_next(self) -> None:
        self._go_to(self._tab + 1)

    def do_previous(self) -> None:
        self._go_to(self._tab - 1)

    def do_search(self) -> None:
        self.app.open(Prompt("Search", self._steps.needle, "", self._search))

    def do_next_match(self) -> None:
        self._find(1)

    def do_previous_match(self) -> None:
        self._find(-1)

    def _search(self, needle: str) -> None:
        if needle != self._steps.needle:
            for panel in self._panels:
                panel.seek(needle)
            self.redraw()

    def _find(self, direction: int) -> None:
        if self._steps.needle:
            self._panels[self._tab].find(direction)

    def _go_to(self, tab: int) -> None:
        self._tab = tab % len(TABS)
        for n, panel in enumerate(self._panels):
            panel.display = n == self._tab
        self.set_focus(self._panels[self._tab])
        self._tabs.redraw()

    def _show_detail(self, detail: TrialDetail) -> None:
        self._detail = detail
        for panel in self._texts:
            panel.show(partial(text_lines, panel.title, detail))
        self.redraw()

    def _tick(self) -> None:
        trials = (trial for job in self.app.watched_jobs if job.path == self._job.path for trial in job.trials)
        if self._trial.state in (State.RUNNING, State.PENDING):
            self._trial = next((trial for trial in trials if trial.id == self._trial.id), self._trial)
        self._steps.live = self._trial.state is State.RUNNING
        self._feed.choose(self._trial)
        self.redraw()
