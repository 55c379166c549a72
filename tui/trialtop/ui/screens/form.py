"""What the forms share: moving between fields, help for the one in hand, and the guards' fields."""

from collections.abc import Iterable

from textual.containers import Container
from textual.widget import Widget

from trialtop.core.guard_fields import GUARD_FIELDS, guard_texts, parse_guards
from trialtop.core.launch import Guards
from trialtop.ui.lines import Line, wrap
from trialtop.ui.screens.page import Page
from trialtop.ui.widgets.bars import Banner
from trialtop.ui.widgets.field import Field


class FieldsPage(Page):
    KIND = "form"

    def on_descendant_focus(self) -> None:
        self.redraw()

    def do_up(self) -> None:
        self.focus_previous()

    def do_down(self) -> None:
        self.focus_next()


class Form(FieldsPage):
    def __init__(self, guards: Guards) -> None:
        super().__init__()
        texts = {name: text for name, text in guard_texts(guards).items() if text != "off"}
        self.guard_fields = {
            guard.name: Field(guard.label, texts.get(guard.name, ""), "off", f"{guard.help} Such as {guard.example}")
            for guard in GUARD_FIELDS
        }
        self.field_help = Banner(self._help_lines)

    @property
    def field(self) -> Field | None:
        return self.focused.parent if self.focused and isinstance(self.focused.parent, Field) else None

    @property
    def guard_texts(self) -> dict[str, str]:
        return {name: field.value or "off" for name, field in self.guard_fields.items()}

    def typed_guards(self) -> Guards:
        return parse_guards(self.guard_texts, Guards())

    def _help_lines(self, width: int) -> list[Line]:
        return [*wrap(self.field.help if self.field else "", width, "muted"), []][:2]


def rows(*groups: Iterable[Field]) -> list[Widget]:
    return [Container(*fields, classes="fields") for fields in groups]
