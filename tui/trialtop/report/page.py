"""A report as one HTML page that loads nothing and runs nothing."""

import shlex

import jinja2

from trialtop.core.trial import GLYPHS
from trialtop.core.units import percent
from trialtop.report.document import Report, spans_of


def page(report: Report) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("trialtop.report", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters.update(percent=percent, shell=shlex.join, spans=spans_of, glyph=GLYPHS.get)
    blocks = [(type(block).__name__, block) for block in report.blocks()]
    return templates.get_template("page.html").render(title=report.title, blocks=blocks)
