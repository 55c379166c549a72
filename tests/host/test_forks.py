import os
import signal
import threading

import pytest

from trialtop.host.forks import forked, usable_cores

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork")  # other tests leave threads behind


def test_work_is_done_in_another_process():
    assert forked(os.getpid)() != os.getpid()


def test_the_work_of_a_process_that_is_killed_is_done_here():
    here = os.getpid()

    def work():
        if os.getpid() != here:
            os.kill(os.getpid(), signal.SIGKILL)
        return os.getpid()

    assert forked(work)() == here


def test_an_error_is_raised_here_and_not_printed_there(capfd):
    with pytest.raises(ZeroDivisionError):
        forked(lambda: 1 / 0)()
    assert capfd.readouterr().err == ""


def test_a_process_with_threads_keeps_to_one_core():
    seen = []
    thread = threading.Thread(target=lambda: seen.append(usable_cores()))
    thread.start()
    thread.join()
    assert seen == [1]
