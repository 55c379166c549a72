"""How a job stands, as data for scripts."""

from collections.abc import Sequence

from msgspec.structs import asdict

from trialtop.analysis.summary import grouped, pass_rate
from trialtop.core.job import Job
from trialtop.core.launch import QueuePlace
from trialtop.core.trial import Arm, Trial


def job_status(job: Job) -> dict[str, object]:
    """One job in `status --json` and in the facts that `--on-event` gets."""
    return {
        "name": job.name,
        "path": str(job.path),
        "state": job.state.value,
        "pid": job.pid,
        "counts": asdict(job.counts),
        "overruled": asdict(job.overrules),
        "cost_usd": job.spent.cost,
        "meter": job.launch and {"spent_usd": job.launch.meter.spent, "source": job.launch.meter.source.value},
        "message": job.message or None,
        "chosen_by_outcome": job.chosen_by_outcome,
        "started": job.started,
        "queue": _queue_status(job.launch.queue) if job.launch and job.launch.queue else None,
        "arms": [arm_status(job, arm, trials) for arm, trials in grouped(job.trials, lambda trial: trial.arm).items()],
    }


def arm_status(job: Job, arm: Arm, trials: Sequence[Trial]) -> dict[str, object]:
    rate = pass_rate(trials, dict(job.harbor_means).get(arm.id))
    return {"agent": arm.agent, "model": arm.model, "dataset": arm.dataset, "pin": arm.pin, "pass_rate": asdict(rate)}


def _queue_status(queue: QueuePlace) -> dict[str, object]:
    place = {"place": queue.place, "of": queue.of, "behind": queue.behind, "hold": queue.hold or None}
    return place | {"caps_usd": queue.caps, "uncapped": queue.uncapped}
