"""The cockpit on the terminals that people really have."""

import re
import signal
import sys

import pytest

from tests.terminal import PANELS, TRIALTOP, Terminal

SCREEN = (*PANELS, "overclaim-1", "finished")
CRASH = """
import os
from trialtop.cli.main import main
from trialtop.ui.app import Trialtop

def do_help(self):
    key = os.environ["OPENROUTER_API_KEY"]
    raise RuntimeError(f"a fault that quotes {key}")

Trialtop.do_help = do_help
main()
"""


@pytest.fixture
def job(copy_job):
    return copy_job("terminus-0.26")


def leave(terminal, key="q"):
    terminal.press(key)
    assert terminal.wait_for_exit() == 0
    assert terminal.restored


def fills(terminal):
    """The panels reach the right edge, and the keys are on the last row."""
    return any(line.endswith("╮") for line in terminal.lines) and "leave" in terminal.lines[-1]


def test_it_fits_each_size_as_the_window_changes(sshd, job):
    with sshd.terminal([TRIALTOP, job], size=(80, 24)) as terminal:
        for size in [(80, 24), (250, 70), (40, 10), (120, 40)]:
            terminal.resize(*size)
            if size == (40, 10):
                terminal.wait_for("too small")
            else:
                terminal.wait_until(lambda: fills(terminal) and all(map(terminal.text.__contains__, SCREEN)), size)
        leave(terminal, "\x03")


@pytest.mark.parametrize(
    ("env", "depths"),
    [
        ({"COLORTERM": "truecolor"}, {b"2"}),
        ({"TERM": "xterm-256color"}, {b"5"}),
        ({"TERM": "xterm"}, set()),
    ],
    ids=["true", "256", "16"],
)
def test_it_sends_only_the_colours_that_the_terminal_has(sshd, job, env, depths):
    with sshd.terminal([TRIALTOP, job], env=env) as terminal:
        terminal.wait_for(*SCREEN)
        leave(terminal)
    assert set(re.findall(rb"\x1b\[(?:\d;)*[34]8;([25]);", terminal.output)) == depths


def test_no_color_leaves_only_greys_and_each_state_its_mark(sshd, job):
    with sshd.terminal([TRIALTOP, job], env={"NO_COLOR": "1", "COLORTERM": "truecolor"}) as terminal:
        terminal.wait_for(*SCREEN, "✓ solve-1", "✗ loop-1", "! broke-1", "█▓", "▓▒")
        leave(terminal)
    assert all(len(set(rgb)) == 1 for rgb in re.findall(rb"[34]8;2;(\d+);(\d+);(\d+)", terminal.output))


def test_a_locale_that_is_not_utf8_gets_plain_ascii(sshd, job):
    with sshd.terminal([TRIALTOP, job], env={"LC_ALL": "C"}) as terminal:
        terminal.wait_for(*SCREEN)
        terminal.press("é/hostile\r")
        terminal.wait_for("[/bold]")
        terminal.press("s")
        terminal.wait_for("3 of 7")
        leave(terminal)
    assert terminal.output.isascii()
    assert b"\x1b]52" not in terminal.output
    assert b"\x1b]0;title" not in terminal.output


def test_inside_tmux_it_survives_a_dropped_connection(sshd, job):
    tmux = ["tmux", "-S", sshd.folder / "tmux", "-f", "/dev/null"]
    with sshd.terminal([*tmux, "new", TRIALTOP, job]) as terminal:
        terminal.wait_for(*SCREEN)
    with sshd.terminal([*tmux, "attach", "-d"], size=(80, 25)) as terminal:
        terminal.wait_for(*SCREEN)
        terminal.press("s")
        terminal.wait_for("3 of 7")
        leave(terminal)


def test_with_no_terminal_it_prints_the_status_and_how_to_get_the_cockpit(sshd, job):
    done = sshd.run([TRIALTOP, job.parent])
    assert done.returncode == 0
    assert re.search("terminus-0.26 +finished", done.stdout)
    assert "ssh -t" in done.stderr
    assert "\x1b" not in done.stdout + done.stderr


def test_a_crash_restores_the_terminal_and_shows_no_key(job, openrouter, home):
    with Terminal([sys.executable, "-c", CRASH, job]) as terminal:
        terminal.wait_for(*SCREEN)
        terminal.press("?")
        assert terminal.wait_for_exit() == 1
        assert terminal.restored
    [log] = home.rglob("crash.log")
    assert b"Traceback" not in terminal.output
    assert "do_help" in log.read_text()
    assert openrouter.key.encode() not in terminal.output + log.read_bytes()


def test_sigterm_restores_the_terminal(job):
    with Terminal([TRIALTOP, job]) as terminal:
        terminal.wait_for(*SCREEN)
        terminal.send_signal(signal.SIGTERM)
        terminal.wait_for_exit()
        assert terminal.restored
