"""Draws in plain ASCII, for a locale that is not UTF-8."""

from rich.cells import cell_len
from rich.segment import Segment
from textual.color import Color
from textual.filter import LineFilter

_LOOK_ALIKE = str.maketrans(
    "━┊◆■‼╭╮╰╯─│┃█▓▒░▌▁▂▃▄▅▆▇✓✗●⊘·▸▾…–—×≥≤≈↑↓←→┤└", "=:**!++++-|##%=.|__--==#+x*/.>v~--x><~^v<>++"
)


class AsciiFilter(LineFilter):
    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [Segment(_ascii(text), style, control) for text, style, control in segments]


def _ascii(text: str) -> str:
    return "".join(char if char.isascii() else "?" * cell_len(char) for char in text.translate(_LOOK_ALIKE))
