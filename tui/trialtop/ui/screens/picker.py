"""Pick one thing from a list, by typing part of its name."""

from collections.abc import Callable, Iterable, Sequence

from textual.widget import Widget

from trialtop.ui.columns import Column
from trialtop.ui.lines import matches
from trialtop.ui.screens.page import Page, labels
from trialtop.ui.widgets.field import Field
from trialtop.ui.widgets.table import Table


class Picker[T](Page):
    KIND = "picker"

    def __init__(
        self,
        title: str,
        columns: Sequence[Column[T]],
        words: Callable[[T], str],
        load: Callable[[], Sequence[T]],
        picked: Callable[[T], object],
        typed: Callable[[str], object] | None = None,
    ) -> None:
        """`typed` takes a name that is not in the list."""
        super().__init__()
        self.table = Table(title, columns, words)
        self.table.can_focus = False
        self._search = Field("Search")
        self._words, self._load, self._picked, self._typed = words, load, picked, typed
        self.all: Sequence[T] | None = None

    def content(self) -> Iterable[Widget]:
        return self._search, self.table

    def action_targets(self) -> Iterable[object]:
        return self, self.table

    def offered(self) -> dict[str, str]:
        return {"open": "take", **labels("back")}

    def on_mount(self) -> None:
        self.fetch(self._load, self.loaded, self._failed)

    def loaded(self, items: Sequence[T]) -> None:
        self.all = items
        self.table.empty = "Nothing matches." + (" Take it as typed, if you like." if self._typed else "")
        self.narrow()

    def on_input_changed(self) -> None:
        self.narrow()

    def listed(self, item: T) -> bool:
        return matches(self._search.value, self._words(item))

    def narrow(self) -> None:
        search = self._search.value.lower()
        found = sorted(filter(self.listed, self.all or ()), key=lambda item: not self._words(item).startswith(search))
        if found != self.table.items:
            self.table.items, self.table.cursor = found, 0
        self.redraw()

    def on_table_moved(self) -> None:
        self.redraw()

    def do_open(self) -> None:
        self.narrow()
        if self.table.chosen is not None:
            self.close()
            self._picked(self.table.chosen)
        elif self._typed and self._search.value:
            self.close()
            self._typed(self._search.value)

    def _failed(self, problem: str) -> None:
        self.table.empty = f"{problem}\nType the name and take it as typed."
        self.table.redraw()
