from hypothesis import given, settings
from hypothesis import strategies as st

from trialtop.core.job import Counts
from trialtop.core.machine import Reading
from trialtop.ui.lines import fit, plain, width_of, wrap
from trialtop.ui.views.header import progress_bar
from trialtop.ui.views.machine import staleness

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)
words = st.text("ab 宽😀é-", max_size=40)


@seeded
@given(st.lists(words, max_size=4), st.integers(0, 50))
def test_a_fitted_line_has_exactly_its_width(texts, width):
    assert width_of(fit([(text, "") for text in texts], width)) == width


@seeded
@given(st.lists(words, max_size=4).map("\n".join), st.integers(4, 30))
def test_wrapping_fits_and_loses_nothing(text, width):
    lines = wrap(text, width, "", "  ")
    assert max(map(width_of, lines)) <= width
    assert "".join("".join(map(plain, lines)).split()) == "".join(text.split())


@seeded
@given(st.lists(st.integers(0, 500), min_size=7, max_size=7), st.integers(8, 60))
def test_the_progress_bar_fills_its_width(counts, width):
    assert width_of(progress_bar(Counts(sum(counts), *counts), width)) == width


def test_only_a_value_that_could_not_be_refreshed_shows_its_age(monkeypatch):
    monkeypatch.setattr("time.time", lambda: 1090)
    assert staleness(Reading(1, 1000, "No network")) == "1m30s old"
    assert staleness(Reading(1, 1000)) == ""
