"""A sweep through a spell of 429s, under Harbor and under trialtop. For docs/maintainers/guard-benchmarks.md."""

import argparse
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path

from tests.lab.account import private_account
from tests.lab.docker_engine import LabEngine
from tests.lab.lab import Lab
from tests.lab.openrouter import OpenRouter
from tests.lab.waiting import wait_until
from trialtop.core import units

TASKS = ("fast:10", "overclaim:5", "fast:10", "overclaim:5")
TASKS_BEFORE_THE_SPELL = 7


def plain_harbor(lab, args):
    return lab.harbor(args).wait


def trialtop(lab, args):
    job = lab.run(args, "--auto-retry", "2")
    return lambda: lab.trialtop("wait", job)


def measure(start, spell, engine):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        patch = stack.enter_context(private_account(folder))
        model = stack.enter_context(closing(OpenRouter()))
        model.delay = 0.5
        for name, value in {**model.variables, **(engine.variables if engine else {})}.items():
            patch.setenv(name, value)
        lab = Lab(folder, model, patch)

        began = time.monotonic()
        wait = start(lab, lab.args(*TASKS, agent="terminus-2", docker=bool(engine), ordered=True))
        wait_until(lambda: len({call.task for call in model.calls}) >= TASKS_BEFORE_THE_SPELL, timeout=600)
        model.fail("chat", "ratelimit")
        time.sleep(spell)
        model.heal()
        wait()
        return describe(lab.report(lab.jobs / "job"), model.calls, time.monotonic() - began)


def describe(report, calls, seconds):
    """A call is useful if it was answered, and belongs to the attempt that got its task's verdict."""
    counts, rate = report["counts"], report["pass_rate"]
    answered = Counter()
    for call in calls:
        if call.status == 200:
            answered[call.task] = answered[call.task] + 1 if call.turn else 1
    useful = sum(answered[trial["task"]] for trial in report["trials"] if trial["state"] in ("passed", "failed"))
    return {
        "trials with no verdict": counts["planned"] - counts["passed"] - counts["failed"],
        "passed / failed": f"{counts['passed']} / {counts['failed']}",
        "pass rate (the script's true one is 66.7%)": "–".join(
            dict.fromkeys(f"{rate[end]:.1%}" for end in ("low", "high"))
        ),
        "calls in all": len(calls),
        "calls wasted": len(calls) - useful,
        "of which refused with 429": sum(call.status == 429 for call in calls),
        "time": units.duration(seconds),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spell", type=float, default=120, help="its length in seconds")
    parser.add_argument("--no-docker", action="store_true", help="use the lab's sandbox, which runs no command")
    options = parser.parse_args()
    with ExitStack() as stack:
        engine = None if options.no_docker else LabEngine()
        if engine:
            if not engine.installed:
                parser.error("there is no private Docker engine: as root, run `make lab`")
            engine.script("up")
            stack.callback(engine.script, "down")
        theirs, ours = (measure(start, options.spell, engine) for start in (plain_harbor, trialtop))
    print("| | `harbor run` | `trialtop run --auto-retry 2` |\n|---|---|---|")
    for row in ours:
        print(f"| {row} | {theirs[row]} | {ours[row]} |")


if __name__ == "__main__":
    main()
