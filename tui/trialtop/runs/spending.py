"""What a launch has spent, for the cost cap: by its jobs' own files, or else by the rise in the key's usage."""

import subprocess
import sys
import threading
import time
from collections.abc import Sequence

from trialtop.model.errors import Refusal
from trialtop.model.harbor_args import HarborArgs, parse_args
from trialtop.model.holds import Hold
from trialtop.model.job import Job
from trialtop.model.summary import JUDGED
from trialtop.model.trial import State, Trial
from trialtop.model.usage import sum_known
from trialtop.sources.openrouter import api_key, read_account

FREE_AGENTS = ("oracle", "nop", "trialtop.demo.agent:ScriptedAgent", "scripted")
KEY_SECONDS = 3.0
FIRST_REPLY_SECONDS = 60.0
STALE_SECONDS = 120.0


def known_cost(jobs: Sequence[Job]) -> float | None:
    return sum_known(job.spent.cost for job in jobs)


def may_use_key(args: HarborArgs) -> bool:
    """A custom agent can name an OpenRouter model in any way."""
    model = args.get("-m")
    return bool(api_key()) and (model is None or model.startswith("openrouter/") or ":" in args.agent)


def _unpriced(trial: Trial, *, any_priced: bool, now: float) -> bool:
    if trial.usage.cost is not None or not trial.agent_started or trial.steps == 0 or trial.arm.agent in FREE_AGENTS:
        return False
    if trial.state in JUDGED:
        return True
    # No cost may only mean no reply, yet or ever. That is likely where other trials have told theirs.
    overdue = trial.state is State.RUNNING and now - (trial.phase_started or now) > FIRST_REPLY_SECONDS
    return not trial.arm.agent.startswith("terminus") and (overdue or not any_priced)


def _usage_here() -> float | None:
    try:
        return read_account().usage
    except Refusal:
        return None


def _usage_elsewhere() -> float | None:
    """Most launches read the key once, and an HTTP client would add a tenth to the supervisor's memory for good."""
    answer = subprocess.run([sys.executable, "-P", "-m", __name__], capture_output=True).stdout
    return float(answer) if answer else None


class Spending:
    def __init__(self, spent_before: float, key_offset: float | None) -> None:
        self.key_offset = key_offset
        self.spent: float | None = None
        self.from_key = False
        self.hold: Hold | None = None
        self._before = spent_before
        self._usage: float | None = None
        self._answered = time.time()
        self._needed = False  # the key has shown spending that the trials do not tell
        self._due = 0.0
        self._asking: threading.Thread | None = None

    def count(self, jobs: Sequence[Job], *, capped: bool) -> None:
        now, own = time.time(), known_cost(jobs)
        unpriced = [trial for job in jobs for trial in job.trials if _unpriced(trial, any_priced=bool(own), now=now)]
        by_key = capped and any(may_use_key(parse_args(job.harbor_args)) for job in jobs)
        if by_key and (unpriced or self.key_offset is None):
            self._ask_key(now)
        else:
            self._answered = now
        if self.key_offset is None and self._usage is not None:
            self.key_offset = self._usage - max(own or 0.0, self._before)

        keyed = None
        if by_key and self._usage is not None and self.key_offset is not None:
            keyed = self._usage - self.key_offset
        self._needed |= bool(unpriced) and (keyed or 0.0) > (own or 0.0)
        self.from_key = bool(unpriced) and keyed is not None
        counts = (own, self._before or None, keyed if unpriced else None)
        self.spent = max((count for count in counts if count is not None), default=None)

        ended = any(trial.state in JUDGED for trial in unpriced)
        blind = capped and ended and (not by_key or now - self._answered > STALE_SECONDS)
        reason = "neither the trials nor the key tell what is spent: turn --max-cost off to go on"
        self.hold = Hold("cost", reason) if blind else None

    def seconds_to(self, cap: float, elapsed: float) -> float | None:
        """Until the cap is reached, at the pace so far."""
        risen = (self.spent or 0.0) - self._before
        return elapsed * (cap - self._before - risen) / risen if risen > 0 else None

    def _ask_key(self, now: float) -> None:
        """From a thread, since the other guards cannot wait for the network."""
        if now >= self._due and not (self._asking and self._asking.is_alive()):
            self._due = now + KEY_SECONDS
            self._asking = threading.Thread(target=self._read_key, daemon=True)
            self._asking.start()

    def _read_key(self) -> None:
        usage = _usage_here() if self._needed else _usage_elsewhere()
        if usage is None:
            self._due = time.time() + 5 * KEY_SECONDS
        else:
            self._usage, self._answered = usage, time.time()


if __name__ == "__main__":
    if (_usage := _usage_here()) is not None:
        print(_usage)
