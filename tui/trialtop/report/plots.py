"""Works out a summary's charts and timeline."""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Sequence

from trialtop.analysis.summary import ArmSummary, grouped, last_sign, time_span
from trialtop.core.job import Job
from trialtop.core.record import HostSample
from trialtop.core.trial import State, Trial
from trialtop.core.units import duration
from trialtop.report import wording
from trialtop.report.document import Bar, Chart, Charts, Gauge, Stretch, Timeline

_BINS = 6
_MOST_LANES = 12
_ROUND_STEPS = (1, 2, 5, 10, 20, 50, 100, 200, 500)
_ROUND_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200)


def charts(arm: ArmSummary) -> Charts:
    outcomes = [Bar(state, {state: count}) for state, count in arm.figures.counts.by_state.items()]
    ended = [trial for trial in arm.trials if trial.state not in (State.PENDING, State.RUNNING)]
    steps = _histogram([(trial.steps, trial.state) for trial in ended], _ROUND_STEPS, _step_label)
    times = _histogram([(trial.seconds(), trial.state) for trial in ended], _ROUND_SECONDS, _time_label)
    drawn = (Chart("Outcomes", outcomes), Chart("Trials by steps", steps), Chart("Trials by time", times))
    return Charts([chart for chart in drawn if chart.bars])


def timeline(job: Job, samples: Sequence[HostSample], now: float) -> Timeline | None:
    span = time_span(job.trials)
    if span is None:
        return None
    start, end = span[0], max(now if job.counts.running else span[1], span[0] + 1)

    def share(at: float) -> float:
        return min(1.0, max(0.0, (at - start) / (end - start)))

    def stretch(trial: Trial, started: float) -> Stretch:
        until = end if trial.state is State.RUNNING else max(started, last_sign(trial) or started)
        return Stretch(share(started), share(until), trial.state, trial.task, trial.path)

    during = sorted((sample for sample in samples if start <= sample.at <= end), key=lambda sample: sample.at)
    gauges = []
    for name in ("CPU", "memory", "disk"):
        levels = [(sample.at, getattr(sample, name.lower())) for sample in during]
        if known := [(share(at), min(1.0, max(0.0, level))) for at, level in levels if level is not None]:
            gauges.append(Gauge(name, known))
    lanes = _lanes([stretch(trial, trial.started) for trial in job.trials if trial.started])
    return Timeline(wording.moment(start), f"+{duration(end - start)}", lanes, gauges)


def _lanes(stretches: list[Stretch]) -> list[list[Stretch]]:
    """Each trial goes where the last one ended first, as in Harbor's own slots."""
    lanes: list[list[Stretch]] = []
    free_at: list[tuple[float, int]] = []
    for stretch in sorted(stretches, key=lambda stretch: stretch.start):
        if free_at and (free_at[0][0] <= stretch.start or len(lanes) == _MOST_LANES):
            _, lane = heapq.heappop(free_at)
        else:
            lane = len(lanes)
            lanes.append([])
        lanes[lane].append(stretch)
        heapq.heappush(free_at, (stretch.end, lane))
    return lanes


def _histogram(
    values: Sequence[tuple[float | None, State]], widths: Sequence[int], label: Callable[[int, int], str]
) -> list[Bar]:
    known = [(value, state) for value, state in values if value is not None]
    if len(known) < 2:
        return []
    least, most = min(known)[0], max(known)[0]
    fitting = (width for width in widths if most // width - least // width < _BINS and width >= most / 30)
    width = next(fitting, widths[-1] * math.ceil(most / widths[-1] / (_BINS - 1)))
    bins = grouped(known, lambda pair: int(pair[0] // width))
    bars = []
    for index in range(min(bins), max(bins) + 1):
        states = Counter(state for _, state in bins.get(index, ()))
        bars.append(Bar(label(index * width, width), {state: states[state] for state in State if state in states}))
    return bars


def _step_label(start: int, width: int) -> str:
    return str(start) if width == 1 else f"{start}–{start + width - 1}"


def _time_label(start: int, width: int) -> str:
    unit, name = (3600, "h") if width >= 3600 else (60, "m") if width >= 60 else (1, "s")
    return f"{start // unit}–{(start + width) // unit}{name}"
