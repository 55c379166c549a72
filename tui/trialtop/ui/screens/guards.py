"""Changes the guards of a live launch."""

from collections.abc import Iterable

from textual.widget import Widget
from textual.widgets import Static

from trialtop.model.errors import Refusal
from trialtop.model.job import Job
from trialtop.runs.control import set_guards
from trialtop.sources.text import safe
from trialtop.ui.lines import Line, wrap
from trialtop.ui.screens.form import Form, rows
from trialtop.ui.widgets.bars import Banner


class GuardsForm(Form):
    def __init__(self, job: Job) -> None:
        if not job.state.live:
            raise Refusal(f"{job.name} is not running, so it has no guards in force.")
        if job.launch is None:
            raise Refusal(f"trialtop did not start {job.name}. To guard it, cancel it, then resume it here.")
        super().__init__(job.launch.guards)
        self._job = job

    def content(self) -> Iterable[Widget]:
        yield Static(f"Guards · {self._job.name}", classes="heading", markup=False)
        yield from rows(*([field] for field in self.guard_fields.values()))
        yield self.field_help
        yield Banner(self._problem_lines)

    def offered(self) -> dict[str, str]:
        return {"open": "put in force", "down": "next field", **super().offered()}

    def do_open(self) -> None:
        guards = self.typed_guards()
        self.act(lambda: set_guards(self._job.path, guards), self._in_force)

    def on_input_changed(self) -> None:
        self.redraw()

    def _problem_lines(self, width: int) -> list[Line]:
        try:
            self.typed_guards()
        except Refusal as problem:
            return wrap(safe(str(problem)), width, "warning")
        return []

    def _in_force(self, _: object) -> None:
        self.close()
        self.app.cockpit.read_now()
        self.app.tell("The guards are in force.")
