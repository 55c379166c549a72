import shlex

import pytest

from trialtop.core.errors import BadInput
from trialtop.core.run_form import RunForm, args_of, form_of


def test_a_past_run_fills_the_form_and_comes_back_under_a_new_name():
    typed = (
        "--dataset tb@2.0 -a terminus-2 -m a/b -m a/c -i x -i 'y*' -l 3 -k 2 -n 1 --ak 'k={\"a\": 1}' --job-name old"
    )
    form = form_of(shlex.split(typed))
    assert form == RunForm("tb@2.0", "terminus-2", "a/b, a/c", "x, y*", "3", "2", "1", "--ak 'k={\"a\": 1}'")
    assert args_of(form) == ("-d", *shlex.split(typed)[1:-2])


def test_a_relative_path_stays_a_path():
    assert args_of(form_of(["-p", "my tasks"])) == ("-p", "./my tasks")


@pytest.mark.parametrize(
    ("form", "field"),
    [(RunForm(count="0"), "Task count"), (RunForm(concurrency="two"), "At once"), (RunForm(extra="'o"), "More args")],
)
def test_a_bad_field_is_named(form, field):
    with pytest.raises(BadInput, match=field):
        args_of(form)
