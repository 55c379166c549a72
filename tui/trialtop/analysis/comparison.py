"""Whether two arms differ, task by task, and what would make the answer unfair."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal

from msgspec import Struct

from trialtop.analysis.statistics import SIGNIFICANCE, Interval, paired_t, sign_test
from trialtop.analysis.summary import JUDGED, ArmSummary, grouped, tally, time_span
from trialtop.core.trial import Trial
from trialtop.core.units import UNKNOWN

type ByTask = Mapping[str, Sequence[Trial]]

SAME_HOUR = 1800.0  # seconds between starts in which a provider's load hardly moves
CONDITIONS: dict[str, Callable[[ArmSummary], object]] = {
    "dataset": lambda summary: summary.arm.dataset or "none",
    "dataset version": lambda summary: summary.arm.dataset_version or "not recorded",
    "step budget": lambda summary: summary.arm.step_budget or "not set",
    "timeouts": lambda summary: summary.arm.timeouts or "the defaults",
    "reasoning mode": lambda summary: summary.arm.reasoning or "not set",
}


class Pair(Struct, frozen=True):
    """The field names are JSON keys. With several attempts, `only_a` counts the tasks where a's rate is higher."""

    a: str
    b: str
    both: int
    only_a: int
    only_b: int
    neither: int
    left_out: int  # shared tasks on which a side has no verdict
    unshared: int
    p: float
    verdict: Literal["noise", "a", "b"]
    test: Literal["mcnemar", "paired-t"]
    difference: float | None  # b's mean rate less a's
    difference_ci95: Interval | None
    cost_a_usd: float | None  # for a trial, over the paired tasks whose cost both sides know
    cost_b_usd: float | None
    cost_ratio: float | None  # b's over a's
    cost_p: float | None

    @property
    def paired(self) -> int:
        return self.both + self.only_a + self.only_b + self.neither


def trials_by_task(arms: Sequence[ArmSummary]) -> list[ByTask]:
    """Datasets spell one task as `org/name` or `name`, so the bare name is used unless it is ambiguous."""
    ambiguous = {
        bare
        for arm in arms
        for bare, names in grouped({trial.task for trial in arm.trials}, _bare).items()
        if len(names) > 1
    }
    return [
        grouped(
            (trial for trial in arm.trials if trial.task != UNKNOWN),
            lambda trial: trial.task if _bare(trial.task) in ambiguous else _bare(trial.task),
        )
        for arm in arms
    ]


def pair(a: str, a_tasks: ByTask, b: str, b_tasks: ByTask) -> Pair:
    shared = [task for task in a_tasks if task in b_tasks]
    tallies = {task: (tally(a_tasks[task], JUDGED), tally(b_tasks[task], JUDGED)) for task in shared}
    paired = {task: (of_a, of_b) for task, (of_a, of_b) in tallies.items() if of_a[1] and of_b[1]}
    rates = [(of_a[0] / of_a[1], of_b[0] / of_b[1]) for of_a, of_b in paired.values()]
    differences = [rate_b - rate_a for rate_a, rate_b in rates]
    only_a, only_b = sum(gap < 0 for gap in differences), sum(gap > 0 for gap in differences)
    neither = rates.count((0, 0))
    repeated = any(of_a[1] > 1 or of_b[1] > 1 for of_a, of_b in paired.values())
    p, interval = paired_t(differences) if repeated else (sign_test(only_a, only_b), None)
    cost_a, cost_b, cost_p = _costs([(_mean_cost(a_tasks[task]), _mean_cost(b_tasks[task])) for task in paired])
    return Pair(
        a,
        b,
        both=len(rates) - only_a - only_b - neither,
        only_a=only_a,
        only_b=only_b,
        neither=neither,
        left_out=len(shared) - len(rates),
        unshared=len(a_tasks) + len(b_tasks) - 2 * len(shared),
        p=p,
        verdict="noise" if p >= SIGNIFICANCE else "b" if sum(differences) > 0 else "a",
        test="paired-t" if repeated else "mcnemar",
        difference=sum(differences) / len(differences) if differences else None,
        difference_ci95=interval,
        cost_a_usd=cost_a,
        cost_b_usd=cost_b,
        cost_ratio=cost_b / cost_a if cost_a and cost_b is not None else None,
        cost_p=cost_p,
    )


def ran_apart(arms: Sequence[ArmSummary]) -> bool:
    """Whether the arms began well apart, and were all running for less than half of the shortest one's time."""
    spans = [span for arm in arms if (span := time_span(arm.trials))]
    if len(spans) < 2 or len({arm.job.path for arm in arms}) < 2:
        return False
    starts, ends = [start for start, _ in spans], [end for _, end in spans]
    shortest = min(end - start for start, end in spans)
    return max(starts) - min(starts) >= SAME_HOUR and min(ends) - max(starts) < shortest / 2


def _bare(task: str) -> str:
    return task.rpartition("/")[2]


def _mean_cost(attempts: Sequence[Trial]) -> float | None:
    costs = [trial.usage.cost for trial in attempts if trial.state in JUDGED and trial.usage.cost is not None]
    return sum(costs) / len(costs) if costs else None


def _costs(by_task: list[tuple[float | None, float | None]]) -> tuple[float | None, float | None, float | None]:
    known = [(a, b) for a, b in by_task if a is not None and b is not None]
    if not known:
        return None, None, None
    cost_a, cost_b = (sum(costs) / len(known) for costs in zip(*known, strict=True))
    a_dearer, b_dearer = sum(a > b for a, b in known), sum(a < b for a, b in known)
    # One dear task can turn the means against most tasks, and those are then no support for the ratio.
    agree = (cost_a > cost_b) == (a_dearer > b_dearer)
    return cost_a, cost_b, sign_test(a_dearer, b_dearer) if agree else 1.0
