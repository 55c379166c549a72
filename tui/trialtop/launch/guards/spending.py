"""What a launch has spent, for the cost cap: by its jobs' own files, or else by the rise in the key's usage."""

import contextlib
import threading
import time
from collections.abc import Sequence

from trialtop.agents import profile_of
from trialtop.analysis.holds import Hold
from trialtop.analysis.summary import JUDGED
from trialtop.core.errors import Refusal
from trialtop.core.job import Job
from trialtop.core.trial import State, Trial
from trialtop.core.usage import sum_known
from trialtop.providers.openrouter import api_key, read_account

KEY_SECONDS = 3.0
FIRST_REPLY_SECONDS = 60.0
MOST_FAILURES = 2


def known_cost(jobs: Sequence[Job]) -> float | None:
    return sum_known(job.spent.cost for job in jobs)


def _unpriced(trial: Trial, *, any_priced: bool, now: float) -> bool:
    profile = profile_of(trial.arm.agent)
    if trial.usage.cost is not None or not trial.agent_started or trial.steps == 0 or profile.free:
        return False
    if trial.state in JUDGED or trial.usage.output:
        return True
    # No cost may only mean no reply, yet or ever. That is likely where other trials have told theirs.
    overdue = trial.state is State.RUNNING and now - (trial.phase_started or now) > FIRST_REPLY_SECONDS
    return not profile.in_harbor and (overdue or not any_priced)


class Spending:
    def __init__(self, spent_before: float, key_offset: float | None) -> None:
        self.key_offset = key_offset
        self.spent: float | None = None
        self.from_key = False
        self.hold: Hold | None = None
        self._before = spent_before
        self._usage: float | None = None
        self._failures = 0  # of the key's reading, in a row
        self._asked = 0.0
        self._asking: threading.Thread | None = None

    def count(self, jobs: Sequence[Job], *, capped: bool, near_cap: bool = False) -> None:
        now, own = time.time(), known_cost(jobs)
        keyed_jobs: list[Job] = []
        other_jobs: list[Job] = []
        for job in jobs:
            by_key = capped and api_key() and job.spec.may_use_openrouter
            (keyed_jobs if by_key else other_jobs).append(job)
        unpriced, unseen = (
            [trial for job in group for trial in job.trials if _unpriced(trial, any_priced=bool(own), now=now)]
            for group in (keyed_jobs, other_jobs)
        )
        if keyed_jobs and (unpriced or self.key_offset is None):
            self._ask_key(now, near_cap)

        keyed = None
        if keyed_jobs and self._usage is not None:
            usage = self._usage + (known_cost(other_jobs) or 0.0)
            if self.key_offset is None:
                self.key_offset = usage - max(own or 0.0, self._before)
            keyed = usage - self.key_offset
        self.from_key = bool(unpriced) and keyed is not None
        counts = (own, self._before or None, keyed if unpriced else None)
        self.spent = max((count for count in counts if count is not None), default=None)

        unseen += unpriced if self._failures >= MOST_FAILURES else []
        blind = capped and any(trial.state in JUDGED for trial in unseen)
        reason = "neither the trials nor the key tell what is spent: turn --max-cost off to go on"
        self.hold = Hold("cost", reason) if blind else None

    def seconds_to(self, cap: float, elapsed: float) -> float | None:
        """Until the cap is reached, at the pace so far."""
        risen = (self.spent or 0.0) - self._before
        return elapsed * (cap - self._before - risen) / risen if risen > 0 else None

    def _ask_key(self, now: float, near_cap: bool) -> None:
        """From a thread, since the other guards cannot wait for the network."""
        rest = KEY_SECONDS * (5 if self._failures >= MOST_FAILURES else 0.2 if near_cap else 1)
        if now >= self._asked + rest and not (self._asking and self._asking.is_alive()):
            self._asked = now
            self._asking = threading.Thread(target=self._read_key, daemon=True)
            self._asking.start()

    def _read_key(self) -> None:
        usage = None
        try:
            with contextlib.suppress(Refusal):
                usage = read_account().usage
        finally:
            self._failures = self._failures + 1 if usage is None else 0
            self._usage = self._usage if usage is None else usage
