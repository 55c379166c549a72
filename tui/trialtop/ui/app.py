"""The app: it holds the screens, the theme and the keys, and sends each action to whoever can do it."""

from collections.abc import Awaitable, Callable, Sequence
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

from rich.text import Text
from textual import events
from textual.app import App
from textual.filter import LineFilter
from textual.widgets import Input

from trialtop.actions.remembered import recall, remember
from trialtop.core.errors import Refusal
from trialtop.core.settings import Settings
from trialtop.core.text import safe
from trialtop.sandboxes import sandboxes_for
from trialtop.ui.actions import ACTIONS
from trialtop.ui.ascii import AsciiFilter
from trialtop.ui.crash import describe_fault
from trialtop.ui.keys import bound_keys, shown
from trialtop.ui.screens.cockpit import Cockpit
from trialtop.ui.screens.page import Page, too_small
from trialtop.ui.themes import DEFAULT_THEME, load_theme, theme_files


class Trialtop(App[None], inherit_bindings=False):
    CSS_PATH = "styles.tcss"
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False

    def __init__(self, jobs_dir: Path, job: Path | None, settings: Settings, *, ascii_only: bool = False) -> None:
        super().__init__()
        self.jobs_dir, self.settings = jobs_dir, settings
        self.keys = bound_keys(settings.keys)
        self.engine = sandboxes_for()
        self.cockpit = Cockpit(job)
        self.animation_level = "none"
        self._last_filters = [AsciiFilter()] if ascii_only else []
        self._opening: Awaitable[None] | None = None
        self._theme_name = recall().theme or settings.theme or DEFAULT_THEME
        try:
            self._use_theme(self._theme_name)
        except Refusal as refusal:
            self._use_theme(DEFAULT_THEME)
            self.call_later(self.warn, str(refusal))

    def get_default_screen(self) -> Page:
        return self.cockpit

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._last_filters]

    @property
    def page(self) -> Page:
        assert isinstance(self.screen, Page)
        return self.screen

    @property
    def typing(self) -> bool:
        return isinstance(self.focused, Input)

    def open(self, page: Page) -> None:
        self.clear_notifications()
        self._opening = self.push_screen(page)

    def show_job(self, path: Path) -> None:
        while self.page is not self.cockpit:
            self.pop_screen()
        self.cockpit.switch_to(path)

    def tell(self, message: str, seconds: float = 5) -> None:
        self.clear_notifications()
        self.notify(safe(message), markup=False, timeout=seconds)

    def warn(self, message: str) -> None:
        self.clear_notifications()
        self.notify(safe(message), markup=False, timeout=12, severity="warning")

    def key_for(self, action_id: str, *, typing: bool = False) -> str:
        return next((shown(key) for key in self.keys[action_id] if not (typing and len(key) == 1)), "")

    def hint(self, action_id: str) -> str:
        """How a sentence names the way to an action."""
        return self.key_for(action_id) or f"{self.key_for('palette')}{action_id}"

    def perform(self, action_id: str) -> None:
        if (action_id == "quit" or not too_small(self.size)) and (handler := self.handler_of(action_id)):
            try:
                handler()
            except (Refusal, OSError) as refusal:
                self.warn(str(refusal))

    def handler_of(self, action_id: str) -> Callable[[], None] | None:
        name = "do_" + action_id.replace("-", "_")
        return next((getattr(doer, name) for doer in chain([self], self.page.doers()) if hasattr(doer, name)), None)

    async def on_event(self, event: events.Event) -> None:
        """Each key is done with before the next is read: a slow link delivers them in bursts."""
        if not isinstance(event, events.Key):
            return await super().on_event(event)
        if self._opening:
            opening, self._opening = self._opening, None
            await opening
        self.app_focus = True
        typed = event.character if event.is_printable else None
        key = typed if typed and typed != " " else event.key
        if typed and isinstance(self.focused, Input):
            self.focused.replace(typed, *self.focused.selection)
        elif found := [a.id for a in ACTIONS.values() if self.page.KIND in a.screens and key in self.keys[a.id]]:
            self.perform(found[0])
        elif self.typing and (editing := self.active_bindings.get(event.key)):
            await self.run_action(editing.binding.action, editing.node)
        return None

    def do_quit(self) -> None:
        self.exit()

    def do_help(self) -> None:
        from trialtop.ui.screens.help import Help

        if isinstance(self.page, Help):
            self.page.close()
        else:
            self.open(Help(self.page.KIND))

    def do_palette(self) -> None:
        from trialtop.ui.screens.help import palette

        self.open(palette(self))

    def do_theme(self) -> None:
        names = list(theme_files())
        self._theme_name = names[(names.index(self._theme_name) + 1) % len(names) if self._theme_name in names else 0]
        self._use_theme(self._theme_name)
        remember(theme=self._theme_name)
        self.tell(f"Theme: {self._theme_name}", 2)

    def _use_theme(self, name: str) -> None:
        colors = load_theme(name)
        self.style_of = cache(colors.style)
        self.register_theme(colors.textual_theme(f"trialtop-{name}"))
        self.theme = f"trialtop-{name}"

    def panic(self, *renderables: Any) -> None:
        """Textual's own crash output shows local variables, and one of those may be the API key."""
        error = self._exception or renderables[0]
        self._return_code = 1
        super().panic(Text(describe_fault(error if isinstance(error, BaseException) else RuntimeError("no input"))))

    def _fatal_error(self) -> None:
        self.panic()
