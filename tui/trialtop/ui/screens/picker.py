"""Pick from a list, by typing part of a name."""

from collections.abc import Callable, Iterable, Sequence

from textual.containers import Container
from textual.widget import Widget

from trialtop.core.text import safe
from trialtop.ui.columns import Column, sized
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
        super().__init__("overlay")
        self.table = Table(title, columns, words)
        self.table.can_focus = False
        self._columns = columns
        self._search = Field("Search", example="type to narrow the list")
        self._words, self._load, self._picked, self._typed = words, load, picked, typed
        self.all: Sequence[T] | None = None

    def content(self) -> Iterable[Widget]:
        self._dialog = Container(self._search, self.table, *self.below(), classes="dialog")
        yield self._dialog

    def below(self) -> Iterable[Widget]:
        return ()

    def action_targets(self) -> Iterable[object]:
        return self, self.table

    def offered(self) -> dict[str, str]:
        return {"open": "take", **labels("back")}

    def on_mount(self) -> None:
        self.fetch(self._load, self.loaded, self._failed)

    def loaded(self, items: Sequence[T]) -> None:
        self.all, self.table.columns = items, sized(self._columns, items)
        self._dialog.styles.max_height = min(max(len(items) + 7, 14), 36)  # with the frames and a line below
        self.table.empty = "Nothing matches." if items else "There are none."
        self.table.empty += " Type a name and take it as typed." if self._typed else ""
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
        self.table.empty = safe(problem) + ("\nType a name and take it as typed." if self._typed else "")
        self.table.redraw()


class SeveralPicker[T](Picker[T]):
    """For a field that lists names. Until a mark is changed, taking adds the one at the cursor."""

    def __init__(
        self,
        title: str,
        columns: Sequence[Column[T]],
        name: Callable[[T], str],
        load: Callable[[], Sequence[T]],
        given: Sequence[str],
        fill: Callable[[str], object],
    ) -> None:
        mark = Column[T]("", 1, lambda item: ("●" if name(item) in self._marked else "", "accent"))
        super().__init__(title, [mark, *columns], name, load, lambda item: self._take(name(item)), self._take)
        self._marked, self._fill, self._touched = list(given), fill, False

    def offered(self) -> dict[str, str]:
        return {"open": "take the marked" if self._touched else "add", **labels("mark-choice", "back")}

    def narrow(self) -> None:
        self.table.note = f"{len(self._marked)} marked" if self._marked else ""
        super().narrow()

    def do_mark_choice(self) -> None:
        self.narrow()
        if self.table.chosen is not None:
            name, self._touched = self._words(self.table.chosen), True
            if name in self._marked:
                self._marked.remove(name)
            else:
                self._marked.append(name)
            self.table.move(1)
            self.narrow()

    def do_open(self) -> None:
        if self._touched:
            self.close()
            self._take()
        else:
            super().do_open()

    def _take(self, *added: str) -> None:
        self._fill(", ".join(dict.fromkeys((*self._marked, *added))))
