"""The guards of a job: to put in force now, or to resume it with."""

from collections.abc import Callable, Iterable, Mapping

from textual.widget import Widget
from textual.widgets import Static

from trialtop.core.errors import Refusal
from trialtop.core.job import Job
from trialtop.core.launch import Guards
from trialtop.core.text import safe
from trialtop.ui.lines import Line, wrap
from trialtop.ui.screens.form import Form, rows
from trialtop.ui.widgets.bars import Banner


class GuardsForm(Form):
    def __init__(self, job: Job, guards: Guards, take: Callable[[Mapping[str, str]], object]) -> None:
        super().__init__(guards)
        self._job, self._take = job, take

    def content(self) -> Iterable[Widget]:
        yield Static(f"Guards · {self._job.name}", classes="heading", markup=False)
        yield from rows(*([field] for field in self.guard_fields.values()))
        yield self.field_help
        yield Banner(self._problem_lines)

    def offered(self) -> dict[str, str]:
        return {
            "open": "put in force" if self._job.state.live else "resume with these",
            "down": "next field",
            **super().offered(),
        }

    def do_open(self) -> None:
        self.typed_guards()  # a mistake is refused while the form is still open
        self.close()
        self._take(self.guard_texts)

    def on_input_changed(self) -> None:
        self.redraw()

    def _problem_lines(self, width: int) -> list[Line]:
        try:
            self.typed_guards()
        except Refusal as problem:
            return wrap(safe(str(problem)), width, "warning")
        return []
