"""A table's columns: which of them fit, and a row of their cells."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from rich.cells import cell_len

from trialtop.report.cells import clip
from trialtop.ui.lines import Line, Span

_NARROWEST = 4


class Column[T](NamedTuple):
    title: str
    width: int
    cell: Callable[[T], Span]
    right: bool = False
    grows_to: int = 0
    shorten: Callable[[str, int], str] = clip
    drop: int = 0  # where room is short, the highest goes first; 0 stays


def fitted[T](columns: Sequence[Column[T]], width: int) -> list[Column[T]]:
    spare, taken, crowded = width + 1, list[int](), False
    for n, column in sorted(enumerate(columns), key=lambda pair: pair[1].drop):
        # Once a column has had to go, a lesser one gets only room that no text could use.
        wanted = sum(max(0, columns[each].grows_to - columns[each].width) for each in taken) if crowded else 0
        if not column.drop or column.width < spare - wanted:
            taken.append(n)
            spare -= column.width + 1
        else:
            crowded = True
    kept = [columns[n] for n in sorted(taken)]
    growing = [n for n, column in enumerate(kept) if column.grows_to]
    if spare > 0:  # those that need little take it first, so that what they leave goes to the others
        growing.sort(key=lambda n: kept[n].grows_to - kept[n].width)
    for done, n in enumerate(growing):
        # Where room is still short, the first of them gives way.
        extra = min(spare // (len(growing) - done), kept[n].grows_to - kept[n].width) if spare > 0 else spare
        extra = max(extra, min(0, _NARROWEST - kept[n].width))
        kept[n] = kept[n]._replace(width=kept[n].width + extra)
        spare -= extra
    return kept


def table_row[T](columns: list[Column[T]], cells: list[Span]) -> Line:
    line: Line = []
    for column, (text, role) in zip(columns, cells, strict=True):
        text = column.shorten(text, column.width)
        gap = " " * (column.width - cell_len(text))
        line.append((" " * bool(line) + (gap + text if column.right else text + gap), role))
    return line
