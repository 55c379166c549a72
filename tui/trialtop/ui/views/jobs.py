"""The columns and orders of the list of jobs."""

import time
from collections.abc import Callable
from typing import Any

from trialtop.actions.job_list import Listed
from trialtop.analysis.history import TREND_RUNS
from trialtop.core import units
from trialtop.report.history import date_text, rate_text, trend_text
from trialtop.ui.columns import Column
from trialtop.ui.lines import Line, Span, clip_front, cut, joined
from trialtop.ui.views.header import ROLE_OF, described_arms
from trialtop.ui.views.trials import cost

# Each with whether it starts from the top. What is unknown comes last either way.
ORDERS: dict[str, tuple[Callable[[Listed], Any], bool]] = {
    "date": (lambda each: each.job.started, True),
    "pass": (lambda each: each.job.counts.low_rate, True),
    "cost": (lambda each: each.spent.cost, True),
    "arm": (lambda each: described_arms([each.job])[:2], False),
    "dataset": (lambda each: described_arms([each.job])[2] or None, False),
    "state": (lambda each: (not each.job.state.live, each.job.state), False),
    "name": (lambda each: each.name, False),
}


def detail_lines(chosen: Listed | None, width: int) -> list[Line]:
    """What a narrow table has no room for."""
    if not chosen:
        return [[], []]
    job, trend = chosen.job, trend_text(chosen.trend, TREND_RUNS)
    course = [(date_text(job.started), "muted"), (f"{_done(chosen)[0]} done", "muted")]
    course += [(units.duration(job.active) if job.active else "", "muted"), (trend and f"trend {trend}", "")]
    course += [(job.overrules.words, "warning")]
    return [cut(joined((name, "") for name in described_arms([job])), width), cut(joined(course), width)]


def _done(each: Listed) -> Span:
    counts = each.job.counts
    return "…" if each.job.unread else f"{counts.planned - counts.pending - counts.running}/{counts.planned}", ""


def _started(layout: str) -> Callable[[Listed], Span]:
    return lambda each: (time.strftime(layout, time.localtime(each.job.started)) if each.job.started else "", "muted")


def _arm_part(index: int, separator: str) -> Callable[[Listed], Span]:
    return lambda each: (described_arms([each.job])[index].rpartition(separator)[2], "muted")


MATCHES = Column[Listed]("match", 5, lambda each: (f"{each.matches or '':}", "accent"), right=True)
COLUMNS: list[Column[Listed]] = [
    Column("date", 6, _started("%b %d")),
    Column("", 5, _started("%H:%M"), drop=5),
    Column("job", 17, lambda each: (each.name, ""), grows_to=44, shorten=clip_front),
    Column("state", 10, lambda each: (each.job.state, ROLE_OF[each.job.state])),
    Column("done", 7, _done, right=True, grows_to=11, drop=6),
    Column("pass", 16, lambda each: ("" if each.job.unread else rate_text(each.job), "strong")),
    Column("trend", 10, lambda each: (trend_text(each.trend, 6), ""), right=True, drop=2),
    Column("cost", 8, lambda each: (cost(each.spent, "*"), ""), right=True),
    Column("time", 6, lambda each: (units.duration(each.job.active), ""), right=True, drop=7),
    Column("agent", 12, _arm_part(0, ":"), grows_to=16, drop=3),
    Column("model", 11, _arm_part(1, "/"), grows_to=28, drop=1),
    Column("dataset", 14, _arm_part(2, "/"), grows_to=22, drop=4),
]
