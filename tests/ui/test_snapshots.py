"""The main screens as text. To accept a change: UPDATE_SNAPSHOTS=1 make test ARGS='-k snapshots'"""

import os
import time
from pathlib import Path

import pytest

from tests.ui.user import cockpit
from trialtop.core.machine import Disk, Host
from trialtop.host.gauges import HostSampler

GIB = 2**30
HOST = Host(4, 0.61, 8 * GIB, GIB, 4 * GIB, 3 * GIB, (Disk("Docker", "/", 80 * 10**9, 19 * 10**9, 0.76),))
SCREENS = {
    "cockpit": ((), "passed"),
    "zoomed": (("z",), "why"),
    "trial": (("enter",), "time "),
    "summary": (("s",), "95% interval"),
    "jobs": (("o",), "killed-0.26"),
    "history": (("H",), "tasks by"),
    "help": (("?",), "Go to Trials"),
    "new-run": (("n",), "Name the tasks"),
}


@pytest.fixture
def frozen(monkeypatch, copy_job, tmp_path):
    for age, name in enumerate(("terminus-0.26", "killed-0.26")):
        for path in (job := copy_job(name), *job.rglob("*")):
            os.utime(path, (1_700_000_000 - age,) * 2)
    with monkeypatch.context() as patch:
        patch.setattr(HostSampler, "sample", lambda self: HOST)
        patch.setenv("TZ", "UTC")
        patch.chdir(tmp_path)
        time.tzset()
        yield tmp_path / "jobs/terminus-0.26"
    time.tzset()


@pytest.mark.anyio
@pytest.mark.parametrize("size", [(80, 24), (160, 45)])
async def test_the_screens_look_as_they_did(frozen, size):
    async with cockpit(frozen, Path("jobs"), size) as user:
        await user.sees("RAM 7.0/8.0 GiB")
        for name, (keys, sign) in SCREENS.items():
            snapshot = Path(__file__).with_name("snapshots") / f"{name}-{size[0]}x{size[1]}.txt"
            await user.press(*keys)
            await user.sees(sign)
            if os.environ.get("UPDATE_SNAPSHOTS"):
                await user.pilot.pause(1)
                snapshot.write_text(user.text)
            await user.until(lambda snapshot=snapshot: user.text == snapshot.read_text(), snapshot.name, timeout=20)
            await user.press("escape")
