"""The passes that deserve a look, as they are found."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from textual.widget import Widget

from trialtop.actions.audit import auditing, read_for_audit
from trialtop.core.audit import Audit, Finding
from trialtop.core.errors import Refusal
from trialtop.core.places import TrialAt
from trialtop.report.audit import NO_ACCUSATION, outcome
from trialtop.ui.columns import Column
from trialtop.ui.lines import Line, clip_front, wrap
from trialtop.ui.screens.note import open_note
from trialtop.ui.screens.page import Page, labels
from trialtop.ui.screens.trial import TrialPage
from trialtop.ui.views.trials import short_task
from trialtop.ui.widgets.bars import Banner
from trialtop.ui.widgets.table import Table

_COLUMNS: list[Column[Finding]] = [
    Column("job", 10, lambda found: (found.job.name, "muted"), grows_to=24, shorten=clip_front, drop=1),
    Column("task", 14, lambda found: (short_task(found.trial), ""), grows_to=24),
    Column("sign", 17, lambda found: (found.sign.label, "warning")),
    Column("step", 4, lambda found: (str(found.sign.step or ""), "muted"), right=True),
    Column("evidence", 24, lambda found: (found.sign.text, ""), grows_to=300),
]


class AuditPage(Page):
    KIND = "audit"

    def __init__(self, paths: Sequence[Path]) -> None:
        super().__init__()
        self._paths = paths
        self._found: Audit | None = None  # the reading thread replaces it
        self._reading: object = None
        self._stale = True
        columns = _COLUMNS if paths[1:] else _COLUMNS[1:]
        self._table = Table[Finding]("Audit", columns, lambda found: (found.trial.id, found.sign.name))

    def content(self) -> Iterable[Widget]:
        return Banner(self._header), self._table, Banner(self._evidence)

    def offered(self) -> dict[str, str]:
        return ({"open": "read the step", "note": "void the pass"} if self._table.items else {}) | labels(
            "help", "back"
        )

    def on_mount(self) -> None:
        self._ticker = self.set_interval(0.2, self._show)
        self._read()

    def on_screen_resume(self) -> None:
        if self._stale:  # a pass may have been voided meanwhile
            self._read()

    def on_unmount(self) -> None:
        self._reading = None

    def on_table_moved(self) -> None:
        self.redraw()

    def do_open(self) -> None:
        table, _ = self._table, self._chosen()
        listed = [TrialAt(job, trial, sign.step, sign.test) for job, trial, sign in table.items]
        self._stale = True
        self.app.open(TrialPage(listed, table.cursor, lambda index: table.move(index - table.cursor)))

    def do_note(self) -> None:
        self._stale = True
        open_note(self.app, [self._chosen().trial], "void")

    def _chosen(self) -> Finding:
        if self._table.chosen is None:
            raise Refusal("No pass is listed.")
        return self._table.chosen

    def _read(self) -> None:
        reading = self._reading = object()
        first, self._stale, scoring = self._found is None, False, self.app.settings.scoring

        def read() -> None:
            for so_far in auditing(read_for_audit(self._paths, scoring)):
                if reading is not self._reading:
                    return
                if first or so_far.read == so_far.passes:
                    self._found = so_far

        def end(problem: str | None) -> None:
            if problem:
                self.app.warn(problem)
            if reading is self._reading:
                self._reading = None
                self._ticker.pause()
                self._show()

        self._ticker.resume()
        self.fetch(read, end, end)

    def _show(self) -> None:
        self._table.empty = "Reading…" if self._reading else "Nothing to look at."
        self._table.note = "reading…" if self._reading else ""
        self._table.show(self._found.findings if self._found else ())
        self.redraw()

    def _header(self, width: int) -> list[Line]:
        lines = wrap(outcome(self._found) if self._found else "Reading the passes…", width, "strong")
        return lines + wrap(NO_ACCUSATION, width, "muted") * bool(self._table.items)

    def _evidence(self, width: int) -> list[Line]:
        """The table has room for only its start."""
        chosen = self._table.chosen
        return [*wrap(f"{chosen.trial.name}: {chosen.sign.text}", width, ""), [], []][:3] if chosen else []
