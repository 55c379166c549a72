import json
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trialtop.core.errors import BadInput
from trialtop.core.run_spec import RunForm, args_of, args_of_config, form_of, pair_text, parse_args

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=4,
)


@pytest.mark.parametrize("typed", ["-n 2", "-n2", "--n-concurrent 2", "--n-concurrent=2", "-n 9 -q -n 2", "-qyn2"])
def test_every_spelling_reads_alike(typed):
    assert parse_args(typed.split()).concurrency == 2


def test_changes_leave_the_rest_as_typed():
    args = parse_args(["--agent=codex", "--new-flag", "- a list", "--debug", "--job-name", "x"])
    assert args.set("--job-name", "y").words == (
        "--agent=codex",
        "--new-flag",
        "- a list",
        "--debug",
        "--job-name",
        "y",
    )
    assert args.without("-a").agent == "oracle"


@settings(derandomize=True, max_examples=60, deadline=None)
@given(JSON)
def test_a_pair_reads_back_as_its_value(value):
    assert parse_args(["--ak", pair_text("k", value)]).pairs("--ak") == {"k": value}


@pytest.mark.parametrize(
    ("typed", "unpinned"),
    [("-d tb", True), ("-d org/tb@latest", True), ("-t org/task", True), ("-d tb@2.0", False), ("-p tasks", False)],
)
def test_only_a_version_pins_a_dataset(typed, unpinned):
    assert bool(parse_args(typed.split()).unpinned_dataset) == unpinned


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


@pytest.mark.parametrize("version", ["0.20", "0.26"])
def test_a_recorded_config_gives_its_arguments(recorded, version):
    args = parse_args(args_of_config(json.loads((recorded / f"terminus-{version}/config.json").read_text())))
    assert (args.agent, args.all("-m"), args.concurrency) == ("terminus-2", ["openrouter/lab/scripted"], 2)
    assert args.local_path and args.local_docker


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.dictionaries(st.sampled_from(["datasets", "tasks", "agents", "environment", "n_attempts"]), JSON))
def test_any_config_gives_words(config):
    assert all(isinstance(word, str) for word in args_of_config(config))
