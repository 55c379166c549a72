"""The summary of one job."""

import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import asdict

from trialtop.model.forecast import LEAST_TRIALS, forecast
from trialtop.model.job import Job
from trialtop.model.record import Event, HostSample
from trialtop.model.summary import ArmSummary, CauseCount, Cost, Figures, arms_of, figures
from trialtop.model.trial import GLYPHS, State, Trial
from trialtop.model.units import UNKNOWN, duration, money, percent, plural, tokens
from trialtop.report import wording
from trialtop.report.data import SCHEMA, TRIAL_KEYS, arm_data, job_data, rerun_command, trial_data
from trialtop.report.document import (
    Block,
    Cell,
    Column,
    Command,
    Heading,
    Report,
    Sheet,
    Span,
    Table,
    Text,
    facts,
    say,
    warn,
    without_empty_columns,
)
from trialtop.report.plots import charts, folder_of, timeline
from trialtop.report.projection import sweep_projection
from trialtop.sources.leaks import QUICK_SEARCH, find_leaks
from trialtop.sources.record import read_records
from trialtop.sources.text import safe_line

_EVENTS_SHOWN = 12
_WORST_FIRST = (State.ERRORED, State.LOST, State.FAILED, State.RUNNING, State.CANCELLED, State.PASSED)
_TRIAL_COLUMNS = (
    Column("state"),
    Column("task"),
    Column("cause"),
    Column("steps", right=True),
    Column("time", right=True),
    Column("cost", right=True, optional=True),
    Column("reward", right=True, optional=True),
    Column("tokens", right=True, optional=True),
    Column("evidence", optional=True),
)


def summary(job: Job, jobs_dir: Path | None = None, key_search: float = QUICK_SEARCH) -> Report:
    """It reads files, so the cockpit calls it from a thread. A sample's projection also uses the jobs in `jobs_dir`."""
    now, arms = time.time(), arms_of([job])
    whole = arms[0].figures if len(arms) == 1 else figures(job.trials, job.harbor_mean)
    leaks = find_leaks(job.path, key_search)
    warnings = list(wording.job_warnings(job, leaks))
    projected = sweep_projection(job, jobs_dir or job.path.parent)
    blocks: list[Block] = [_lead(job, whole, arms, now), *warn(warnings)]
    if projected:
        blocks += [Heading("The whole sweep"), say(projected)]
    for number, arm in enumerate(arms, 1):
        blocks += _arm(arm, "Result" if len(arms) == 1 else f"Arm {number}: {wording.identity(arm)}")
    blocks += [*_over_time(job, now), *_reproduction(job, arms), *_trials(job, arms)]
    if not leaks.searched_all:
        blocks.append(say("Only part of this job was searched for API keys. --search-all searches it all.", "muted"))
    ids = {arm.arm: arm.id for arm in arms}
    trials = [trial_data(trial, ids[trial.arm]) for trial in job.trials]
    data = {
        "schema": SCHEMA,
        "job": job_data(job),
        "headline": wording.headline(whole),
        **asdict(whole),
        "retries": {"trials": job.replaced, "cost_usd": job.replaced_usage.cost if job.replaced else 0.0},
        "reward_note": job.reward_note or None,
        "projection": projected,
        "warnings": warnings,
        "leaks": leaks,
        "arms": [arm_data(arm) for arm in arms],
        "trials": trials,
    }
    return Report(f"{job.name}-summary", f"{job.name} · {job.state}", blocks, data, Sheet(TRIAL_KEYS, trials), warnings)


def _lead(job: Job, whole: Figures, arms: list[ArmSummary], now: float) -> Text:
    subject = wording.identity(arms[0]) if len(arms) == 1 else f"{len(arms)} arms together" if arms else ""
    notes = [subject, *wording.scoring_notes(job)]
    if job.replaced:
        ran_again = plural(job.replaced, "retry", "retries")
        notes.append(f"{ran_again}; the attempts replaced cost {money(job.replaced_usage.cost)} on top.")
    if job.state.live:
        notes.append(_forecast(job, now))
    return Text([Span(wording.headline(whole), "strong"), *(Span(note) for note in notes if note)])


def _forecast(job: Job, now: float) -> str:
    ahead = forecast(job, now)
    parts = ["overdue"] if ahead.overdue else []
    if ahead.seconds_left:
        parts.append(f"{wording.between(duration, ahead.seconds_left)} left")
    if ahead.cost:
        parts.append(f"{wording.between(money, ahead.cost)} at the end")
    if not parts and job.counts.attempted < LEAST_TRIALS:
        return f"Too early for a forecast, which needs {LEAST_TRIALS} finished trials."
    return f"Likely: {', '.join(parts)}." if parts else ""


def _arm(arm: ArmSummary, heading: str) -> Iterator[Block]:
    seen, used, times = arm.figures, arm.figures.tokens, arm.figures.seconds
    mean_reward = seen.pass_rate.mean_reward
    typical = f"; a trial with a verdict: median {duration(times.median)}, longest {duration(times.max)}"
    all_cached = all(trial.usage.cached is not None for trial in arm.trials if trial.usage.input)
    all_reasoning = all(trial.usage.reasoning is not None for trial in arm.trials if trial.usage.output)
    yield Heading(heading)
    yield facts(
        {
            "Pass rate": wording.headline(seen) if len(arm.trials) < len(arm.job.trials) else None,
            "95% interval": wording.interval(seen) + (", with the task as the unit" if seen.at_k else ""),
            "Mean reward": None if mean_reward is None else f"{mean_reward:.3f}, over the trials with a verdict",
            "Harbor's mean": wording.harbor_mean(arm),
            "Said done": _said_done(seen) if seen.counts.failed else None,
            "Steps": _steps(arm),
            "Input tokens": wording.token_total(used.input, "cached", used.cached, used.cache_share, all_cached),
            "Output tokens": wording.token_total(
                used.output, "reasoning", used.reasoning, used.reasoning_share, all_reasoning
            ),
            "Cost": _cost(seen.cost),
            "Time": None if times.wall is None else f"{duration(times.wall)} in all" + (typical if times.max else ""),
        }
    )
    yield from _attempts(seen)
    yield charts(arm)
    if seen.causes:
        columns = (Column("trials", right=True), Column("cause"), Column("one trial's evidence, and what to do"))
        yield Table(columns, [_cause_row(arm.job, cause) for cause in seen.causes], wrap=True)


def _said_done(seen: Figures) -> str:
    if not seen.overclaim:
        return "its logs cannot tell"
    silent = seen.counts.failed - seen.overclaim.of
    rest = f"; the logs of {silent:,} more cannot tell" if silent else ""
    return f"{wording.overclaim(seen)} failures claimed success{rest}"


def _cost(cost: Cost) -> str:
    parts = [wording.known_cost(cost)]
    if cost.unknown_trials:
        parts[0] += f"{'' if cost.known_usd is None else ', and unknown'} for {plural(cost.unknown_trials, 'trial')}"
    if cost.per_trial_usd is not None:
        parts.append(f"{wording.cost_of_a_trial(cost)} a trial")
    if cost.per_pass_usd is not None:
        parts.append(f"{wording.cost_of_a_pass(cost)} a pass")
    return "; ".join(parts)


def _steps(arm: ArmSummary) -> str:
    steps, budget = arm.figures.steps, arm.arm.step_budget
    parts = []
    if steps.passing_max is not None:
        parts.append(f"passes took a median of {wording.count(steps.passing_median)} and at most {steps.passing_max:,}")
    if budget:
        parts.append(f"the budget is {budget:,}")
    if steps.failures_at_budget is not None and arm.figures.counts.failed:
        parts.append(f"{steps.failures_at_budget:,} of {plural(arm.figures.counts.failed, 'failure')} hit it")
    return "; ".join(parts)


def _attempts(seen: Figures) -> Iterator[Block]:
    if not seen.at_k:
        return
    names = ("k", "pass@k", "pass^k", "tasks", "left out, with under k verdicts")
    rows = [
        (row.k, percent(row.pass_at_k, 1), percent(row.pass_all_k, 1), row.tasks, row.left_out or "")
        for row in seen.at_k
    ]
    columns = [Column(name, right=True) for name in names]
    yield without_empty_columns(columns, [[Span(str(value)) for value in row] for row in rows])
    flaky = [f"{task.task} ({task.passed} of {task.of})" for task in seen.flaky]
    yield say(f"Flaky tasks: {wording.some(flaky, 30) or 'none'}.")


def _cause_row(job: Job, cause: CauseCount) -> tuple[Cell, ...]:
    evidence = f"{cause.evidence} ({cause.example}, {cause.file})"
    return (
        Span(f"{cause.trials:,}"),
        (Span(f"{GLYPHS[cause.state]} {cause.label}", cause.state), Span(f"  {cause.cause}", "muted")),
        (Span(evidence, link=folder_of(job, cause.example)), Span(cause.advice, "muted")),
    )


def _over_time(job: Job, now: float) -> Iterator[Block]:
    drawn = timeline(job, read_records(job.path, HostSample), now)
    events = read_records(job.path, Event)
    if drawn or events:
        yield Heading("Over time")
    if drawn:
        yield drawn
    rows = [
        (Span(wording.moment(event.at), "muted"), Span(safe_line(event.message))) for event in events[-_EVENTS_SHOWN:]
    ]
    if len(events) > len(rows):
        rows.insert(0, (Span(""), Span(plural(len(events) - len(rows), "earlier event"), "muted")))
    if rows:
        yield Table((Column(), Column()), rows, wrap=True)


def _reproduction(job: Job, arms: list[ArmSummary]) -> Iterator[Block]:
    def each(values: Iterator[str | None]) -> str:
        return ", ".join(dict.fromkeys(filter(None, values)))

    unversioned = ", version not recorded"
    yield Heading("To reproduce")
    yield facts(
        {
            "Dataset": each(
                arm.arm.dataset and wording.dataset(arm) + unversioned * (not arm.arm.dataset_version) for arm in arms
            ),
            "Harbor": job.harbor_version or "version not recorded",
            "Agent": each(map(wording.agent, arms)),
            "Model": each(arm.arm.model for arm in arms),
            "Provider pin": each(arm.arm.pin for arm in arms),
            "Reasoning": each(arm.arm.reasoning for arm in arms),
            "Timeouts": each(arm.arm.timeouts for arm in arms),
        }
    )
    if command := rerun_command(job):
        yield Command(command)


def _trials(job: Job, arms: list[ArmSummary]) -> Iterator[Block]:
    for number, arm in enumerate(arms, 1):
        begun = [trial for trial in arm.trials if trial.state is not State.PENDING]
        begun.sort(key=lambda trial: (_WORST_FIRST.index(trial.state), trial.task))
        tries = Counter(trial.task for trial in begun)
        yield Heading("Trials" if len(arms) == 1 else f"Trials of arm {number}")
        if begun:
            yield without_empty_columns(
                _TRIAL_COLUMNS, [_trial_row(job, trial, tries[trial.task] > 1) for trial in begun]
            )
        if pending := arm.figures.counts.pending:
            tasks = sorted({trial.task for trial in arm.trials if trial.state is State.PENDING} - {UNKNOWN})
            named = f": {wording.some(tasks, 20)}" if tasks else ""
            yield say(f"{GLYPHS[State.PENDING]} {pending:,} pending{named}", State.PENDING)


def _trial_row(job: Job, trial: Trial, one_of_several: bool) -> tuple[Span, ...]:
    usage, why = trial.usage, trial.diagnosis
    total = None if usage.input is None and usage.output is None else (usage.input or 0) + (usage.output or 0)
    reward = "" if trial.reward is None else f"{trial.reward:g}"
    attempt = f" ({trial.name.rpartition('__')[2]})" if one_of_several and trial.name else ""
    numbers = (wording.count(trial.steps), duration(trial.seconds()), money(usage.cost), reward, tokens(total))
    return (
        Span(f"{GLYPHS[trial.state]} {trial.state}", trial.state),
        Span(trial.task + attempt, link=folder_of(job, trial.name)),
        Span(why.label if why else trial.phase or ""),
        *map(Span, numbers),
        Span(trial.unreadable or (why.evidence if why else ""), "muted"),
    )
