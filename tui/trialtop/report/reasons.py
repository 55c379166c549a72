"""Why a job's trials missed, in a few lines."""

from collections.abc import Iterator, Sequence

from trialtop.analysis.reasons import ReasonCount
from trialtop.analysis.selection import Selected, term_for
from trialtop.core.job import Job
from trialtop.core.trial import GLYPHS
from trialtop.core.units import plural
from trialtop.report.document import Block, Column, Span, Table, Where

_COLUMNS = (Column("trials", right=True), Column("why they missed"), Column("for example", optional=True))


def reason_blocks(job: Job, reasons: Sequence[ReasonCount], within: str) -> Iterator[Block]:
    """Each links to its trials, of those that the selection `within` chooses."""
    rows = []
    for each in reasons:
        example = each.trials[0]
        where = Where(job.path, f"{within} state:{each.state} {term_for('reason', each.reason)}".strip())
        rows.append(
            (
                Span(f"{len(each.trials):,}", "strong"),
                Span(f"{GLYPHS[each.state]} {each.reason}", each.state, where),
                Span(f"{example.task}: {example.why}", "muted"),
            )
        )
    if rows:
        yield Table(_COLUMNS, rows)


def reasons_data(reasons: Sequence[ReasonCount]) -> list[dict[str, object]]:
    return [{"state": each.state, "reason": each.reason, "trials": len(each.trials)} for each in reasons]


def selection_note(selected: Selected, of: int) -> str:
    chosen = f"A selection: {len(selected.trials):,} of {plural(of, 'trial')}, where {selected.text}."
    return chosen + " It was chosen by outcome, so its pass rate is no score." * selected.by_outcome
