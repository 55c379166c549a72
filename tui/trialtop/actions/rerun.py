"""The request that would run a past job again."""

from msgspec.structs import replace

from trialtop.core.errors import Refusal
from trialtop.core.harbor_args import parse_args
from trialtop.core.job import Job
from trialtop.core.launch import RunRequest
from trialtop.core.record import LaunchRecord
from trialtop.core.settings import Settings
from trialtop.jobs.state import latest_launch


def request_like(job: Job, settings: Settings) -> RunRequest:
    """The guards and the Harbor come from this machine's own state: a job's folder may be a stranger's."""
    launch = latest_launch(job.path)
    record = job.record or LaunchRecord()
    records = [member.record for member in launch.spec.members] if launch else [record]
    return RunRequest(
        parse_args(job.harbor_args).without("--job-name").words,
        job.path.parent,
        launch.control.guards if launch else settings.guards,
        launch.spec.harbor if launch else None,
        tuple(each.pin for each in records if each.pin),
        record.host_models,
        "on" if record.reasoning == "on" else "off" if record.reasoning else None,
    )


def sweep_of(sample: Job, settings: Settings) -> RunRequest:
    if not (sample.record and sample.record.sample):
        raise Refusal(f"{sample.name} is not a sample of a larger sweep.")
    return replace(request_like(sample, settings), harbor_args=sample.harbor_args)
