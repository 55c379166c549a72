"""What a sweep is likely to cost and take, from the trials that its arm has already run."""

from collections.abc import Callable, Sequence
from pathlib import Path

from trialtop.analysis.forecast import LEAST_TRIALS, likely_total, typical
from trialtop.analysis.statistics import Interval
from trialtop.analysis.summary import grouped
from trialtop.core.files import MAX_TRIALS, MIB, read_text
from trialtop.core.job import Job
from trialtop.core.provider import FREE_REQUESTS_A_MINUTE, is_free
from trialtop.core.run_spec import HarborArgs, parse_args
from trialtop.core.settings import Scoring
from trialtop.core.trial import Arm, State, Trial
from trialtop.core.units import between, duration, money, plural
from trialtop.jobs.folders import list_jobs
from trialtop.jobs.job import read_job

_ENOUGH_TRIALS = 500


def projection(
    agent: str, model: str | None, dataset: str | None, trials: int | None, concurrency: int | None, jobs_dir: Path
) -> str:
    """It reads earlier jobs, so the cockpit calls it from a thread. Where `trials` is unknown, it is for 100."""
    return _projected(_earlier(Arm("", agent, model or None, dataset or None), jobs_dir), trials, concurrency)


def sweep_projection(job: Job, jobs_dir: Path) -> str | None:
    """For a job that tries a few tasks of a sweep."""
    if not job.record or not job.record.sample:
        return None
    own = grouped(job.trials, lambda trial: trial.arm)
    total = job.record.sweep_trials
    sentences = [
        (f"{arm.model or arm.agent}: " if len(own) > 1 else "")
        + _projected([*trials, *_earlier(arm, jobs_dir, job.path)], total and total // len(own), job.concurrency)
        for arm, trials in own.items()
    ]
    return " ".join(sentences) or None


def _earlier(wanted: Arm, jobs_dir: Path, leaving_out: Path | None = None) -> list[Trial]:
    # A folder can hold hundreds of jobs, and only those whose config has this word are worth reading.
    word = wanted.model or _bare(wanted.dataset)
    found: list[Trial] = []
    for path in list_jobs(jobs_dir):
        if path == leaving_out or word not in read_text(f"{path}/config.json", MIB, end=True):
            continue
        job = read_job(path, Scoring())
        arms = {arm for arm in {trial.arm for trial in job.trials} if _same(wanted, arm, parse_args(job.harbor_args))}
        found += [trial for trial in job.trials if trial.arm in arms]
        if len(found) >= _ENOUGH_TRIALS:
            break
    return found


def _same(wanted: Arm, arm: Arm, typed: HarborArgs) -> bool:
    """A form has an agent's import path and a task's folder, where an arm has the names that Harbor gave them."""
    return (
        wanted.agent in (arm.agent, typed.agent)
        and (wanted.model == arm.model or not (wanted.model or typed.has("-m")))
        and _bare(wanted.dataset) in (_bare(arm.dataset), _bare(typed.dataset))
        and wanted.pin in (None, arm.pin)
    )


def _bare(name: str | None) -> str:
    """Harbor records a dataset's name without its version, and a local one's without its path."""
    return Path(name or "").name.partition("@")[0]


def _projected(earlier: Sequence[Trial], trials: int | None, concurrency: int | None) -> str:
    # A trial that the provider cut short is cheap and quick, and would flatter the projection.
    seen = [trial for trial in typical(earlier) if trial.state is not State.ERRORED]
    if len(seen) < 2:
        return (
            f"No data to project from: it takes 2 trials with a verdict for this agent, model and dataset, "
            f"and there {'is 1' if seen else 'are none'}."
        )
    total = min(trials or 100, MAX_TRIALS)
    slots = max(1, min(concurrency or 1, total))
    cost = _range(seen, lambda trial: trial.usage.cost, total)
    seconds = _range(seen, Trial.seconds, total)
    parts = [between(money, cost) if cost else "an unknown cost"]
    if seconds:
        parts.append(f"{between(lambda work: duration(work / slots), seconds)} at {slots} at once")
    tasks = len({trial.task for trial in seen})
    notes = [f" That is only {plural(tasks, 'task')}, so take it as rough."] if tasks < LEAST_TRIALS else []
    if is_free(seen[0].arm.model):
        requests = _range(seen, lambda trial: trial.steps, total)
        parts.append(f"{between('{:,.0f}'.format, requests) if requests else 'an unknown number of'} free requests")
        notes.append(f" OpenRouter allows {FREE_REQUESTS_A_MINUTE} free requests a minute, and 50 or 1,000 a day.")
    subject = plural(total, "trial") if trials else "every 100 trials"
    return f"Likely for {subject}, going by {len(seen):,} so far: {', '.join(parts)}.{''.join(notes)}"


def _range(seen: Sequence[Trial], measure: Callable[[Trial], float | None], trials: int) -> Interval | None:
    known = [(trial.task, value) for trial in seen if (value := measure(trial)) is not None]
    return likely_total([value for _, value in known], trials, len(dict(known)))[::2] if len(known) > 1 else None
