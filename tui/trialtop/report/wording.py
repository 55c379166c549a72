"""Figures as phrases, the same in a summary and in a comparison."""

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from trialtop.model.statistics import Interval
from trialtop.model.summary import ArmSummary, Cost, Figures, Tokens
from trialtop.model.trial import State
from trialtop.model.units import UNKNOWN, money, percent, plural
from trialtop.sources.files import plausible_time
from trialtop.sources.leaks import Leaks

_BASIS = {"charged": "", "estimate": " (an estimate)", "floor": " (a floor)"}


def headline(figures: Figures) -> str:
    """The sentence to quote."""
    counts = figures.counts
    reasons: Counter[str] = Counter(lost=counts.lost)
    for cause in figures.causes:
        if cause.state is State.ERRORED:
            reasons[cause.cause] += cause.trials
    parts = [f"{counts.passed:,} of {counts.attempted:,}" if counts.attempted else "no trial has a result"]
    if unjudged := counts.errored + counts.lost:
        why = ", ".join(f"{count:,} {reason}" for reason, count in reasons.most_common() if count)
        parts.append(f"{plural(unjudged, 'trial')} got no verdict: {why}")
    return f"{counts.rate_range()} ({'; '.join(filter(None, [*parts, counts.partial]))})"


def interval(figures: Figures) -> str:
    bounds = figures.pass_rate.ci95
    return f"{bounds[0] * 100:.1f}–{bounds[1]:.1%}" if bounds else "unknown"


def agent(arm: ArmSummary) -> str:
    harness = f"(harness {', '.join(arm.harnesses)})" if arm.harnesses else ""
    return " ".join(filter(None, [arm.arm.agent, ", ".join(arm.agent_versions), harness]))


def dataset(arm: ArmSummary) -> str:
    return "@".join(filter(None, [arm.arm.dataset, arm.arm.dataset_version]))


def identity(arm: ArmSummary) -> str:
    return " · ".join(filter(None, [agent(arm), arm.arm.model, dataset(arm), arm.arm.pin]))


def harbor_mean(arm: ArmSummary) -> str:
    """Which trials Harbor divides by depends on its version, so that is worked back from the mean itself."""
    counts, mean = arm.figures.counts, arm.figures.pass_rate.harbor_mean
    if mean is None:
        return "not recorded"
    rewards = sum(trial.reward or 0.0 for trial in arm.trials)
    unjudged = counts.errored + counts.lost + counts.cancelled
    finished = counts.attempted + counts.cancelled
    divisors = [n for n in range(1, finished + 1) if abs(rewards / n - mean) < 1e-9]
    reasons = ["it averages rewards, where the rate counts passes"] if abs(rewards - counts.passed) > 1e-9 else []
    if not divisors:
        missing = counts.pending and not arm.job.state.live
        reasons = ["it covers trials that are not in this copy" if missing else "it covers other trials or rewards"]
    elif len(divisors) == 1 and divisors[0] < counts.judged:
        reasons.append(f"it divides by {divisors[0]:,}, leaving out trials that have a verdict here")
    elif len(divisors) == 1 and unjudged:
        counted = divisors[0] - counts.judged
        share = "the" if counted == unjudged else f"{counted:,} of the"
        verb = f"counts {share}" if counted else "leaves out the"
        which = f"with no verdict ({counts.cancelled:,} cancelled)" if counts.cancelled else "with no verdict"
        reasons.append(f"it {verb} {plural(unjudged, 'trial')} {which}{' as misses' if counted else ''}")
    return f"{mean:.3f}: {', and '.join(reasons) or 'the same'}"


def count(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:,.1f}".removesuffix(".0")


def part(value: int | None, share: float | None) -> str:
    return count(value) + ("" if share is None else f" ({percent(share)})")


def input_tokens(tokens: Tokens) -> str:
    return _of_which(tokens.input, tokens.cached, tokens.cache_share, "cached")


def output_tokens(tokens: Tokens) -> str:
    return _of_which(tokens.output, tokens.reasoning, tokens.reasoning_share, "reasoning")


def total_cost(cost: Cost) -> str:
    unknown = f"unknown for {plural(cost.unknown_trials, 'trial')}" if cost.unknown_trials else ""
    if cost.known_usd is None:
        return unknown or "unknown"
    return money(cost.known_usd) + _BASIS[cost.basis] + (f", and {unknown}" if unknown else "")


def cost_of_a_pass(cost: Cost) -> str:
    incomplete = cost.per_pass_usd is not None and (cost.unknown_trials or cost.basis == "floor")
    return ("at least " if incomplete else "") + money(cost.per_pass_usd)


def overclaim(figures: Figures) -> str:
    return f"{figures.overclaim.claimed:,} of {figures.overclaim.of:,}" if figures.overclaim else UNKNOWN


def between(write: Callable[[float], str], bounds: Interval) -> str:
    return "–".join(dict.fromkeys(map(write, bounds)))


def moment(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M} UTC" if plausible_time(at) else UNKNOWN


def some(names: Sequence[str], shown: int = 3) -> str:
    return ", ".join(names[:shown]) + (f" and {len(names) - shown:,} more" if len(names) > shown else "")


def leak_warnings(job: str, leaks: Leaks) -> list[str]:
    if not leaks.files:
        return []
    return [
        f"{job} holds something shaped like an API key, in {some(leaks.files)}. "
        "Take it out before you publish the folder, and replace the key if it is real."
    ]


def _of_which(whole: int | None, piece: int | None, share: float | None, name: str) -> str:
    if whole is None:
        return "unknown"
    return f"{whole:,}; {name} " + ("not recorded" if piece is None else part(piece, share))
