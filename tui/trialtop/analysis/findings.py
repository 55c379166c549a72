"""The rules that look at facts rather than words. Each words its evidence for a reader, and nothing reads that back."""

from collections.abc import Callable

from trialtop.analysis.facts import Evidence, Facts, Place

type Finder = Callable[[Facts], Evidence | None]

RESULT = "result.json"
SHORT_LIMIT = 120.0  # seconds, of which even two failed calls are much
_NEVER_RAN = ("126", "127")  # a shell's statuses for a program that it cannot start


def incident(kind: str) -> Finder:
    return lambda facts: facts.incidents.get(kind)


def spent_retrying(facts: Facts) -> Evidence | None:
    """A timeout is the provider's if the agent ended up retrying, or lost half of its time to retries."""
    for retries in facts.retries:
        share = retries.seconds / max(facts.agent_seconds, 1)
        ended_so = retries.at_end and (retries.rounds > 1 or share >= 0.1)
        if facts.trial.steps == 0 or ended_so or (retries.rounds > 2 and share >= 0.5):
            return retries.last
    return None


def answered(*statuses: int) -> Finder:
    """A timeout whose last calls failed, with one of these statuses if any is given. An agent's own words say more."""

    def find(facts: Facts) -> Evidence | None:
        calls = facts.failed_calls
        if not calls or calls.count < 2 or (statuses and calls.status not in statuses) or spent_retrying(facts):
            return None
        if facts.trial.steps == 0 or calls.count > 3 or facts.agent_seconds < SHORT_LIMIT:
            text = f"the last {calls.count} model calls failed with HTTP {calls.status}"
            return Evidence(calls.file, Place.MODEL_CALL, text)
        return None

    return find


def exited_after_work(facts: Facts) -> Evidence | None:
    """An agent that never took a step crashed by itself."""
    trial, status = facts.trial, facts.exit_status
    if trial.reward is None or not status or status in _NEVER_RAN or (trial.steps == 0 and not trial.usage.output):
        return None
    return Evidence(RESULT, Place.VERDICT, f"the agent exited with status {status}, and the reward is {trial.reward:g}")


def no_reward(facts: Facts) -> Evidence | None:
    if facts.trial.reward is not None:
        return None
    keys = ", ".join(facts.reward_keys)
    return Evidence(RESULT, Place.VERDICT, f"no reward of that name among {keys}" if keys else "no reward was recorded")


def false_claim(facts: Facts) -> Evidence | None:
    return low_reward(facts, "the agent said it was done, but ") if facts.trial.claimed_done else None


def out_of_steps(facts: Facts) -> Evidence | None:
    budget = facts.trial.arm.step_budget
    used_up = budget and (facts.trial.steps or 0) >= budget
    return low_reward(facts, f"the agent used all {budget} steps, and ") if used_up else None


def low_reward(facts: Facts, opening: str = "") -> Evidence:
    text = f"{opening}the reward is {facts.trial.reward:g}"
    if failures := facts.checks.failures:
        test = failures[0]
        line = f"FAILED {test.name} - {test.line}".removesuffix(" - ")
        return Evidence(test.file, Place.VERDICT, f"{text}: {line}", test.why)
    if (last := facts.last_words).text:
        return Evidence(last.file, Place.VERDICT, f"{text}: {last.text}", last.text)
    return Evidence(RESULT, Place.VERDICT, text)
