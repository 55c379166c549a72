"""The unframed lines above and below the panels."""

from collections.abc import Callable

from textual import events
from textual.geometry import Size

from trialtop.ui.lines import Line, width_of
from trialtop.ui.widgets.canvas import Canvas


class Banner(Canvas):
    """As tall as what its function lays out."""

    def __init__(self, layout: Callable[[int], list[Line]], margin: str = " ") -> None:
        super().__init__()
        self._layout, self._margin = layout, margin

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return max(1, len(self._layout(width - 2)))

    def draw(self, width: int, height: int) -> list[Line]:
        lines = self._layout(width - 2)
        if max(1, len(lines)) != height:
            self.refresh(layout=True)
        return [[(self._margin, ""), *line] for line in lines]


class KeyBar(Canvas):
    """The keys that matter now. Those that do not fit go from the middle, so help and the way out stay."""

    def __init__(self, offered: Callable[[], dict[str, str]]) -> None:
        super().__init__()
        self._offered = offered
        self._ends: dict[str, int] = {}

    def draw(self, width: int, height: int) -> list[Line]:
        typing = self.app.typing
        entries: list[tuple[str, Line]] = [
            (action_id, [(f" {key}", "title"), (f" {label} ", "")])
            for action_id, label in self._offered().items()
            if (key := self.app.key_for(action_id, typing=typing))
        ]
        while len(entries) > 3 and sum(width_of(spans) for _, spans in entries) > width:
            del entries[-3]
        line: Line = []
        self._ends = {}
        for action_id, spans in entries:
            line += spans
            self._ends[action_id] = width_of(line)
        return [line]

    def on_click(self, event: events.Click) -> None:
        if action_id := next((action_id for action_id, end in self._ends.items() if event.x < end), None):
            self.app.perform(action_id)
