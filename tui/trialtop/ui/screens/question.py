"""Whatever destroys or spends asks first, here."""

from collections.abc import Callable, Iterable

from textual import events
from textual.widget import Widget

from trialtop.ui.lines import Line, wrap
from trialtop.ui.screens.page import Page
from trialtop.ui.widgets.panel import TextPanel


class Question(Page):
    KIND = "dialog"

    def __init__(
        self,
        title: str,
        text: str | Callable[[int], list[Line]],
        yes: tuple[str, Callable[[], object]],
        no: tuple[str, Callable[[], object]] = ("no", lambda: None),
    ) -> None:
        super().__init__("overlay")
        self._panel = TextPanel(title)
        self._text = text
        self._yes, self._no = yes, no

    def content(self) -> Iterable[Widget]:
        self._panel.show(self._lines)
        yield self._panel

    def offered(self) -> dict[str, str]:
        return {"yes": self._yes[0], "no": self._no[0]}

    def on_resize(self, event: events.Resize) -> None:
        width = self._panel.styles.width = min(100, event.size.width)
        height = len(self._lines(width - 4)) + 2
        self._panel.styles.height = min(height, event.size.height - 1)
        self._panel.note = f"{self.app.hint('down')} for more" if height >= event.size.height else ""

    def do_yes(self) -> None:
        self.close()
        self._yes[1]()

    def do_no(self) -> None:
        self.close()
        self._no[1]()

    def _lines(self, width: int) -> list[Line]:
        text = wrap(self._text, width) if isinstance(self._text, str) else self._text(width)
        answers = [((self.app.hint(key), "title"), (f" {label}   ", "")) for key, label in self.offered().items()]
        return [*text, [], [span for answer in answers for span in answer]]
