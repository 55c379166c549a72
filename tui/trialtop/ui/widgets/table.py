"""A table with a cursor. It formats only the rows in view, so 10,000 cost no more than 20."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from rich.cells import cell_len
from textual import events
from textual.message import Message

from trialtop.report.cells import clip
from trialtop.ui.lines import Line, Span, fit, wrap
from trialtop.ui.widgets.panel import Panel

_NARROWEST = 4


class Column[T](NamedTuple):
    title: str
    width: int
    cell: Callable[[T], Span]
    right: bool = False
    grows_to: int = 0
    shorten: Callable[[str, int], str] = clip
    drop: int = 0  # where room is short, the highest goes first; 0 stays


class Table[T](Panel):
    class Moved(Message):
        """The user moved the cursor."""

    def __init__(
        self, title: str, columns: Sequence[Column[T]], key: Callable[[T], Hashable], id: str | None = None
    ) -> None:
        super().__init__(title, id)
        self.columns = columns
        self.items: Sequence[T] = ()
        self.empty = "Reading…"
        self.note = ""
        self.cursor = 0
        self._key = key

    @property
    def chosen(self) -> T | None:
        return self.items[self.cursor] if self.items else None

    def show(self, items: Sequence[T]) -> None:
        """The cursor stays on its item, wherever that has moved."""
        key = None if self.chosen is None else self._key(self.chosen)
        self.items = items
        self.cursor = max(0, min(self.cursor, len(items) - 1))
        if key is not None:
            self.choose(key)
        self.redraw()

    def choose(self, key: Hashable) -> None:
        if self.chosen is not None and self._key(self.chosen) != key:
            self.cursor = next((n for n, item in enumerate(self.items) if self._key(item) == key), self.cursor)

    def notes(self) -> list[str]:
        return [self.note]

    def body(self, width: int, height: int) -> list[Line]:
        rows = max(1, height - 1)
        self.pointer, self.hidden = None, len(self.items) - rows
        if not self.items:
            return wrap(self.empty, width, "muted")
        self.top = max(0, min(self.top, self.cursor, self.hidden), self.cursor - rows + 1)
        columns = _fitted(self.columns, width)
        lines = [_row(columns, [(column.title, "muted") for column in columns])]
        lines += [_row(columns, [c.cell(item) for c in columns]) for item in self.items[self.top : self.top + rows]]
        if self.shows_cursor():
            self.pointer = self.cursor - self.top + 1
            lines[self.pointer] = [(text, f"{role} selected") for text, role in fit(lines[self.pointer], width)]
        return lines

    def shows_cursor(self) -> bool:
        return True

    def move(self, rows: int) -> None:
        self.cursor = max(0, min(self.cursor + rows, len(self.items) - 1))
        self.redraw()
        self.post_message(self.Moved())

    def on_click(self, event: events.Click) -> None:
        row = self.top + event.y - 2
        if event.y >= 2 and row < len(self.items):
            self.move(row - self.cursor)
            if event.chain == 2:
                self.call_later(self.app.perform, "open")


def _fitted[T](columns: Sequence[Column[T]], width: int) -> list[Column[T]]:
    kept = list(columns)
    while (spare := width + 1 - sum(column.width + 1 for column in kept)) < 0 and any(c.drop for c in kept):
        kept.remove(max(kept, key=lambda column: column.drop))
    growing = [n for n, column in enumerate(kept) if column.grows_to]
    for done, n in enumerate(growing):
        # Where room is still short, the first of them gives way.
        extra = min(spare // (len(growing) - done), kept[n].grows_to - kept[n].width) if spare > 0 else spare
        extra = max(extra, _NARROWEST - kept[n].width)
        kept[n] = kept[n]._replace(width=kept[n].width + extra)
        spare -= extra
    return kept


def _row[T](columns: list[Column[T]], cells: list[Span]) -> Line:
    line: Line = []
    for column, (text, role) in zip(columns, cells, strict=True):
        text = column.shorten(text, column.width)
        gap = " " * (column.width - cell_len(text))
        line.append((" " * bool(line) + (gap + text if column.right else text + gap), role))
    return line
