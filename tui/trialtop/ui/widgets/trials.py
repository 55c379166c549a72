"""The Trials panel: a table that filters, sorts, and follows a running trial until the user moves."""

from collections.abc import Sequence
from itertools import cycle

from trialtop.core.job import Job
from trialtop.core.trial import State, Trial
from trialtop.ui.lines import matches
from trialtop.ui.views.trials import ORDERS, trial_columns, trial_key, trial_words
from trialtop.ui.widgets.table import Table


class TrialsPanel(Table[Trial]):
    def __init__(self, title: str, id: str) -> None:
        super().__init__(title, (), trial_key, id)
        self.following = True
        self.search = ""
        self._orders = cycle(ORDERS)
        self._order = next(self._orders)
        self._all: list[Trial] = []

    def show_jobs(self, jobs: Sequence[Job]) -> None:
        self._all = [trial for job in jobs for trial in job.trials]
        self.columns = trial_columns({trial.arm for trial in self._all})
        self.sort_and_filter()

    def sort_and_filter(self) -> None:
        kept = [t for t in self._all if matches(self.search, trial_words(t))] if self.search else self._all
        self.show(sorted(kept, key=ORDERS[self._order]))
        if self.following and self.chosen and self.chosen.state is not State.RUNNING:
            self.cursor = next((n for n, trial in enumerate(self.items) if trial.state is State.RUNNING), 0)
            self.redraw()

    def notes(self) -> list[str]:
        found = f"/{self.search} · {len(self.items):,} of {len(self._all):,}" if self.search else ""
        return [found, "" if self._order == "state" else f"by {self._order}"]

    def move(self, rows: int) -> None:
        self.following = False
        super().move(rows)

    def next_order(self) -> None:
        self._order = next(self._orders)
        self.sort_and_filter()
