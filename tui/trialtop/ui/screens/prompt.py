"""One line to type, at the foot of the screen: a filter or a search."""

from collections.abc import Callable, Iterable

from textual.widget import Widget

from trialtop.ui.screens.page import Page
from trialtop.ui.widgets.field import Field


class Prompt(Page):
    KIND = "form"

    def __init__(self, label: str, value: str, example: str, changed: Callable[[str], object]) -> None:
        super().__init__("overlay")
        self._field = Field(label, value, example)
        self._changed = changed

    def content(self) -> Iterable[Widget]:
        yield self._field

    def offered(self) -> dict[str, str]:
        return {"open": "keep", "back": "clear"}

    def on_input_changed(self) -> None:
        if self.is_active:
            self._changed(self._field.value)

    def do_open(self) -> None:
        self.close()
        self._changed(self._field.value)

    def do_back(self) -> None:
        self.close()
        self._changed("")
