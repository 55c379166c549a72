"""An outline beside the chosen item in full. Where there is no room for both, they take turns."""

from collections.abc import Callable

from textual import events
from textual.widget import Widget

from trialtop.ui.base import BaseApp
from trialtop.ui.lines import Line, selected
from trialtop.ui.widgets.panel import Panel
from trialtop.ui.widgets.reader import Reader

BESIDE_FROM = 110  # columns


class Outline(Panel):
    """One line for each item, of which only those in view are formatted."""

    def __init__(self, title: str, line: Callable[[int, int], Line], choose: Callable[[int], object]) -> None:
        super().__init__(title)
        self.count = self.cursor = 0
        self.figures: list[str] = []
        self._line, self._choose = line, choose

    def notes(self) -> list[str]:
        return self.figures

    def body(self, width: int, height: int) -> list[Line]:
        self.hidden, margin = self.count - height, min(3, height // 4)
        self.top = max(min(self.top, self.cursor - margin), self.cursor + margin - height + 1)
        self.top = max(0, min(self.top, self.hidden))
        lines = [self._line(index, width) for index in range(self.top, min(self.count, self.top + height))]
        self.pointer = self.cursor - self.top if lines else None
        if self.pointer is not None:
            lines[self.pointer] = selected(lines[self.pointer], width)
        return lines

    def move(self, rows: int) -> None:
        if self.count:
            self._choose(max(0, min(self.cursor + rows, self.count - 1)))

    def on_click(self, event: events.Click) -> None:
        if 1 <= event.y <= min(self.room[1], self.count - self.top):
            self._choose(self.top + event.y - 1)
            if event.chain == 2:
                self.call_later(self.app.perform, "open")


class Split(Widget):
    app: BaseApp

    def __init__(self, title: str, *, stacked: bool = False) -> None:
        self.outline, self.reader = Outline(title, self.line, self.choose), Reader("")
        self.reading = False  # the keys go to the reader
        self.entered = False  # by the user, so that going back leads to the outline
        self._stacked = stacked
        super().__init__(self.outline, self.reader, classes="stacked" if stacked else None)

    def line(self, index: int, width: int) -> Line:
        raise NotImplementedError

    def choose(self, index: int) -> None:
        raise NotImplementedError

    @property
    def takes_turns(self) -> bool:
        return not self._stacked and self.app.size.width < BESIDE_FROM

    @property
    def panel(self) -> Panel:
        return self.reader if self.reading else self.outline

    def read(self, *, reading: bool = True, entered: bool = True) -> None:
        had_focus = self.screen.focused in (self.outline, self.reader)
        self.reading, self.entered = reading, reading and entered
        self.show_panels()
        if had_focus:
            self.screen.set_focus(self.panel)

    def show_panels(self) -> None:
        self.set_class(self.takes_turns, "turns")
        for panel in (self.outline, self.reader):
            panel.display = panel is self.panel or not self.takes_turns

    def on_mount(self) -> None:
        self.show_panels()

    def on_resize(self) -> None:
        self.show_panels()

    def on_click(self, event: events.Click) -> None:
        if event.chain == 1:
            self.read(reading=event.widget is self.reader)

    def do_open(self) -> None:
        self.read(reading=not self.reading)
