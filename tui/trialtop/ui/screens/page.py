"""What every screen has: a key bar, a notice for a small window, and work in the background."""

from collections.abc import Callable, Iterable

from textual import events
from textual.app import ComposeResult
from textual.geometry import Size
from textual.widget import Widget

from trialtop.ui import background
from trialtop.ui.action_table import ACTIONS
from trialtop.ui.base import BaseApp, BaseScreen
from trialtop.ui.lines import Line, wrap
from trialtop.ui.widgets.bars import KeyBar
from trialtop.ui.widgets.canvas import Canvas

SMALLEST = 70, 20
_WIDTHS = {"-narrow": range(118), "-wide": range(118, 156), "-widest": range(156, 2**16)}


class TooSmall(Canvas):
    def draw(self, width: int, height: int) -> list[Line]:
        need = f"This window is too small: {width}x{height}. trialtop needs {SMALLEST[0]}x{SMALLEST[1]}."
        return wrap(f"{need} Runs go on, and `trialtop status` fits anywhere.", width, "warning")


class Page(BaseScreen):
    app: BaseApp
    AUTO_FOCUS = ""

    def __init__(self, classes: str | None = None) -> None:
        super().__init__(classes=classes)
        self.key_bar = KeyBar(self.offered)
        self._stops: list[Callable[[], None]] = []

    def content(self) -> Iterable[Widget]:
        raise NotImplementedError

    def offered(self) -> dict[str, str]:
        """The key bar's actions and their labels."""
        return labels("help", "back")

    def compose(self) -> ComposeResult:
        self._fit(self.app.size)  # Textual's own breakpoints come only after a first, wrong frame
        yield from self.content()
        yield self.key_bar
        yield TooSmall()

    def on_mount(self) -> None:
        self.set_focus(self.focused or next(widget for widget in self.walk_children(Widget) if widget.can_focus))

    def on_resize(self, event: events.Resize) -> None:
        self._fit(event.size)

    def on_screen_resume(self) -> None:
        self._fit(self.app.size)

    def _fit(self, size: Size) -> None:
        self.set_class(size.width < SMALLEST[0] or size.height < SMALLEST[1], "-too-small")
        for name, widths in _WIDTHS.items():
            self.set_class(size.width in widths, name)

    def on_unmount(self) -> None:
        for stop in self._stops:
            stop()

    def poll[T](
        self,
        read: Callable[[], T],
        then: Callable[[T], object],
        seconds: float,
        failed: Callable[[str], object] | None = None,
    ) -> background.Poller[T]:
        poller = background.Poller(self, read, then, failed or self.app.warn, seconds)
        self._stops.append(poller.stop)
        return poller

    def fetch[T](
        self, read: Callable[[], T], then: Callable[[T], object], failed: Callable[[str], object] | None = None
    ) -> None:
        background.once(self, read, then, failed or self.app.warn)

    def redraw(self) -> None:
        for canvas in self.walk_children(Canvas):
            canvas.redraw()

    def close(self) -> None:
        if self.app.screen is self:
            self.app.clear_notifications()
            self.app.pop_screen()

    def do_back(self) -> None:
        self.close()


def labels(*action_ids: str) -> dict[str, str]:
    return {action_id: ACTIONS[action_id].label for action_id in action_ids}
