"""Help and the command palette: two views of the table of actions."""

from functools import partial

from trialtop.core.trial import GLYPHS
from trialtop.ui.action_table import ACTIONS, SECTIONS, Action
from trialtop.ui.base import BaseApp
from trialtop.ui.columns import Column
from trialtop.ui.keys import Keymap, shown
from trialtop.ui.lines import Line, joined
from trialtop.ui.screens.picker import Picker
from trialtop.ui.screens.text import TextPage

_COLUMN = 76


class Help(TextPage[Keymap]):
    def __init__(self, screen: str) -> None:
        super().__init__("Keys", lambda: self.app.keys, partial(_help_lines, screen))


def palette(app: BaseApp) -> Picker[Action]:
    here = [a for a in ACTIONS.values() if app.page.KIND in a.screens and app.handler_of(a.id) and a.id != "palette"]
    columns: list[Column[Action]] = [
        Column("command", 17, lambda action: (action.id, "strong")),
        Column("", 30, lambda action: (action.help, ""), grows_to=64),
        Column("key", 9, lambda action: (app.key_for(action.id), "accent")),
    ]
    picker = Picker("Commands", columns, lambda a: f"{a.id} {a.help}", lambda: here, lambda a: app.perform(a.id))
    picker.table.items = picker.all = here  # before any key that is typed ahead
    return picker


def _help_lines(screen: str, keys: Keymap, width: int) -> list[Line]:
    here = {title: [action for action in actions if screen in action.screens] for title, actions in SECTIONS.items()}
    # What few screens share is what this one is about.
    own_first = sorted(here.items(), key=lambda section: min((len(action.screens) for action in section[1]), default=0))
    elsewhere = [action for action in ACTIONS.values() if screen not in action.screens]
    lines: list[Line] = []
    for title, actions in filter(lambda section: section[1], (*own_first, ("On other screens", elsewhere))):
        lines.append([(f"{title:<{_COLUMN}}", "heading")])
        for action in actions:
            bound = " ".join(shown(key) for key in keys.of(action.id, screen))
            lines.append([(f"{bound:<15} ", "title"), (f"{action.help:<{_COLUMN - 16}}", "")])
        lines.append([])
    if width >= 2 * _COLUMN:
        middle = next(n for n in range(len(lines) // 3, len(lines)) if not lines[n]) + 1
        left = [line or [(" " * _COLUMN, "")] for line in lines[:middle]]
        left += [[(" " * _COLUMN, "")]] * (len(lines) - 2 * middle)
        lines = [a + b for a, b in zip(left, lines[middle:] + [[]] * middle, strict=False)]
    states = joined(((f"{glyph} {state}", state) for state, glyph in GLYPHS.items()), ("  ", ""))
    return [states, [], *lines]
