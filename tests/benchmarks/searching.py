"""A first search of a real sweep, beside Inspect Scout's `grep_scanner` on the same trajectories, already imported."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tests.benchmarks.measuring import MIB, Row, ratio_row
from tests.benchmarks.reading import sized_job
from tests.lab.account import CHECKOUT
from tests.terminal import TRIALTOP

SWEEP = os.environ.get("TRIALTOP_SWEEP") and Path(os.environ["TRIALTOP_SWEEP"]).absolute()
SCOUT = CHECKOUT / ".lab/scout/bin/python"
WORDS = "No such file"
IMPORT = """
import asyncio, sys
from inspect_scout import transcripts_db
from inspect_scout.sources import atif

async def main():
    async with transcripts_db(sys.argv[2]) as database:
        await database.insert(atif(sys.argv[1]))

asyncio.run(main())
"""
SCAN = """
import sys
from inspect_scout import Scanner, Transcript, grep_scanner, scan, scanner, transcripts_from

@scanner(messages="all")
def search() -> Scanner[Transcript]:
    return grep_scanner(sys.argv[3])

if __name__ == "__main__":  # its workers import this file
    status = scan([search()], transcripts_from(sys.argv[1]), scans=sys.argv[2], display="none")
    assert status.complete and status.summary.scanners["search"].scans
"""
MEASURE = """
import resource, subprocess, sys, time

began = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - began, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024)
"""


class Cost(NamedTuple):
    seconds: float
    cpu: float
    memory: float


def search(folder):
    if SWEEP and SCOUT.exists():
        yield from _beside_scout(folder)
    else:
        yield Row("`grep`, a real sweep", "not measured", "it needs `TRIALTOP_SWEEP` and `make scout`")
    small, large = (_cost(folder, TRIALTOP, "grep", "AssertionError", sized_job(folder, n)) for n in (89, 890))
    growth = large.cpu / small.cpu
    yield Row("`grep`'s CPU time, from 89 to 890", f"{growth:.2g}×", "", "≤ 10×", growth <= 10)


def _beside_scout(folder):
    cost = partial(_cost, folder)
    for name, script in (("import_sweep.py", IMPORT), ("scan_sweep.py", SCAN)):
        (folder / name).write_text(script)  # Scout reads a scanner's source
    cost(SCOUT, "import_sweep.py", SWEEP, "transcripts")
    theirs = cost(SCOUT, "scan_sweep.py", "transcripts", "scans", WORDS)
    ours = sorted(cost(TRIALTOP, "grep", "-iF", WORDS, SWEEP) for _ in range(3))[1]
    yield ratio_row("`grep`, a real sweep", ours.seconds, "Inspect Scout", theirs.seconds, 0.1)
    yield ratio_row("Its CPU time", ours.cpu, "Inspect Scout", theirs.cpu, 0.1)
    beside = f"Inspect Scout {theirs.memory / MIB:.0f} MiB"
    yield Row("Its peak memory", f"{ours.memory / MIB:.1f} MiB", beside, "< 80 MiB", ours.memory < 80 * MIB)


def _cost(folder, *command):
    """Through a small parent, since a child's peak memory begins at its parent's."""
    measured = subprocess.run([sys.executable, "-Sc", MEASURE, *command], cwd=folder, capture_output=True, text=True)
    assert not measured.returncode, measured.stderr
    return Cost(*map(float, measured.stdout.split()))
