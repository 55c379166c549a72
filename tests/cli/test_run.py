import re

import pytest

from tests.lab.account import own_processes
from tests.lab.waiting import wait_until
from tests.launch.live import ended, script
from tests.terminal import TRIALTOP, Terminal


@pytest.mark.parametrize(
    "option", ["--max-cost=-1", "--max-time=soon", "--auto-retry=1.5", "--host-model=auto", "--providers=auto,"]
)
def test_a_value_that_makes_no_sense_starts_nothing(lab, option):
    done = lab.trialtop("run", option, "--", *lab.args("fast"), status=2)

    assert len(done.stderr.splitlines()) <= 2 and done.stdout == ""
    assert not lab.jobs.exists() and own_processes() == []


def test_a_dry_run_prints_each_jobs_command_and_starts_nothing(lab):
    args = lab.args("fast", agent="terminus-2")
    done = lab.trialtop("run", "--dry-run", "--providers", "auto,deepinfra/fp8", "--reasoning", "on", "--", *args)

    assert re.findall(r"--job-name (\S+)", done.stdout) == ["job-auto", "job-deepinfra-fp8"]
    assert "provider deepinfra/fp8, reasoning on" in done.stderr and not lab.jobs.exists()


def test_a_blocker_stops_a_launch_unless_checks_are_skipped(lab):
    args = [*lab.args("crash"), "--ae", "WANTED=${NEVER_SET}"]

    assert "NEVER_SET" in lab.trialtop("run", "--", *args, status=1).stderr
    assert not lab.jobs.exists()
    harbor = script(lab.folder / "harbor", '[ "$1" = run ] && touch started')
    lab.trialtop("run", "--skip-checks", "--harbor", harbor, "--", *args, status=None)
    assert wait_until((lab.folder / "started").exists)


def test_at_a_terminal_a_detached_run_puts_harbors_question_to_the_user(lab):
    asking = script(
        lab.folder / "asking",
        "printf 'Environment Variables\\n  MY_TOKEN  |  [verifier.env]\\n"
        "Tasks in this run will load these from your environment. Proceed? (Y/n): '\n"
        "read answer; echo $answer >answered",
    )
    command = [TRIALTOP, "run", "--detach", "--harbor", asking, "--skip-checks", "--", *lab.args("fast")]
    with Terminal(command, cwd=lab.folder) as terminal:
        terminal.wait_for("Let the tasks have your MY_TOKEN?")
        terminal.press("\r")
        terminal.wait_for_exit()

    assert "no consent" in ended(lab.jobs / "job").launch.failure
    assert (lab.folder / "answered").read_text() == "n\n"


def test_a_harbor_that_leaves_at_once_fails_the_command_with_its_reason(lab):
    broken = script(lab.folder / "broken", "echo 'no licence for this' >&2; exit 1")
    done = lab.trialtop("run", "--harbor", broken, "--skip-checks", "--", *lab.args("fast"), status=1)

    assert done.stderr.splitlines()[-1] == "trialtop: job did not start. no licence for this"
