from tests.launch.live import script
from tests.terminal import TRIALTOP, Terminal


def test_a_dumb_terminal_gets_the_status_in_plain_text(recorded):
    with Terminal([TRIALTOP, recorded / "terminus-0.26"], env={"TERM": "dumb"}) as terminal:
        assert terminal.wait_for_exit() == 0

    assert "finished" in terminal.text and "TERM=dumb" in terminal.text and b"\x1b" not in terminal.output


def test_a_run_from_a_dumb_terminal_opens_no_cockpit(lab):
    harbor = script(lab.folder / "harbor", "echo 'no licence for this' >&2; exit 1")
    command = [TRIALTOP, "run", "--harbor", harbor, "--skip-checks", "--", *lab.args("fast")]
    with Terminal(command, env={"TERM": "dumb"}, cwd=lab.folder) as terminal:
        assert terminal.wait_for_exit() == 1

    assert "no licence for this" in terminal.text and b"\x1b" not in terminal.output


def test_the_cockpit_shows_with_standard_error_redirected(recorded, tmp_path):
    errors = tmp_path / "errors"
    with Terminal(["sh", "-c", 'exec "$0" "$1" 2>"$2"', TRIALTOP, recorded / "terminus-0.26", errors]) as terminal:
        terminal.wait_for("Trials", "finished")
        terminal.press("q")
        assert terminal.wait_for_exit() == 0 and terminal.restored

    assert errors.read_bytes() == b""
