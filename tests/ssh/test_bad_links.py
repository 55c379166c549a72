"""A run, and its guards, owe nothing to the terminal that started it."""

import signal
import time
from contextlib import suppress

import psutil

from tests.lab.account import own_processes
from tests.lab.waiting import wait_until
from tests.terminal import PANELS, TRIALTOP, Terminal


def command_lines():
    lines = {}
    for process in own_processes():
        with suppress(psutil.Error):
            lines[process] = process.cmdline()
    return lines


def cockpits():
    return [process for process, words in command_lines().items() if words[1:2] == [TRIALTOP]]


def cpu_seconds(process):
    return sum(process.cpu_times()[:2])


def test_a_job_outlives_every_way_that_a_terminal_dies(sshd, lab, home):
    job = lab.jobs / "job"
    with sshd.terminal([TRIALTOP, "run", "--", *lab.args("block", "fast")]) as first:
        first.wait_for(*PANELS, "running", "$ ls /app")
        with Terminal([TRIALTOP, job]) as second:
            second.wait_for("running", "$ ls /app")
            second.press("p")
            first.wait_for("paused")
            second.wait_for("paused")
            first.press("p")
            for each in (first, second):  # ssh sends no key while its own output lies unread
                each.wait_until(lambda it=each: "paused" not in it.text and "running" in it.text, "the job to go on")
            assert len(cockpits()) == 2
            assert not [words for words in command_lines().values() if lab.openrouter.key in " ".join(words)]
            second.hang_up()
            assert second.process.wait(60) == -signal.SIGHUP
        first.send_signal(signal.SIGKILL)  # the connection drops
        wait_until(lambda: not cockpits(), "the cockpit to end with its connection")

    with Terminal([TRIALTOP, job]) as killed:
        killed.wait_for("running", "block-1")
        killed.send_signal(signal.SIGKILL)

    with sshd.terminal([TRIALTOP, lab.jobs]) as again:
        again.wait_for("running", "block-1", "$ ls /app")
        lab.openrouter.release()
        again.wait_for("100.0%", "2 of 2")
        again.press("q")
        assert again.wait_for_exit() == 0

    wait_until(lambda: not any("trialtop" in " ".join(words) for words in command_lines().values()), command_lines)
    key = lab.openrouter.key.encode()
    files = [path for folder in (lab.folder, home, sshd.folder) for path in folder.rglob("*") if path.is_file()]
    assert [path for path in files if key in path.read_bytes()] == []
    assert not any(key in terminal.output for terminal in (first, second, killed, again))


def test_a_guard_acts_while_the_client_is_frozen(sshd, lab):
    """Loopback's buffers take a long time to fill, so a second cockpit, on a terminal nobody reads, stalls at once."""
    lab.openrouter.delay, lab.openrouter.price = 0.2, 0
    job = lab.run(lab.args("loop:2"), "--max-cost", "1")
    with sshd.terminal([TRIALTOP, job], size=(250, 70)) as remote, Terminal([TRIALTOP, job], (250, 70)) as unread:
        for terminal in (remote, unread):
            terminal.wait_for("running", "$ python solve.py", "Swap")
        remote.send_signal(signal.SIGSTOP)
        unread.press("zz" * 10)  # whole repaints, to fill every queue
        calls = len(lab.openrouter.calls)
        wait_until(lambda: len(lab.openrouter.calls) > calls + 20, "the job to go on")
        before = {process: (cpu_seconds(process), process.memory_info().rss) for process in cockpits()}
        began = time.monotonic()
        wait_until(lambda: len(lab.openrouter.calls) > calls + 50, "the job to go on")
        lab.openrouter.price = 0.3
        lab.trialtop("wait", job, status=1)

        assert len(before) == 2
        for process, (cpu, memory) in before.items():
            assert cpu_seconds(process) - cpu < (time.monotonic() - began) / 3, "it spins"
            assert process.memory_info().rss - memory < 20 * 2**20, "something piles up"
        remote.send_signal(signal.SIGCONT)
        for terminal in (remote, unread):
            terminal.wait_for("cancelled")
            terminal.press("q")
            assert terminal.wait_for_exit() == 0
