"""The request that reruns a past job."""

from msgspec.structs import replace

from trialtop.core.errors import Refusal
from trialtop.core.harbor_args import HarborArgs, parse_args
from trialtop.core.job import Job
from trialtop.core.launch import RunRequest
from trialtop.core.record import LaunchRecord
from trialtop.core.settings import Settings
from trialtop.harbor.rerun_args import rerun_args
from trialtop.harbor.secrets import hide_secrets
from trialtop.jobs.state import latest_launch


def request_like(job: Job, settings: Settings) -> RunRequest:
    """The guards and the Harbor come from this machine's own state: a job's folder may be a stranger's."""
    launch = latest_launch(job.path)
    record = job.record or LaunchRecord()
    records = [setup.record for setup in launch.spec.jobs] if launch else [record]
    return RunRequest(
        _arguments(job).without("--job-name").words,
        job.path.parent,
        launch.control.guards if launch else settings.guards,
        launch.spec.harbor if launch else None,
        tuple(each.pin for each in records if each.pin),
        record.host_models,
        "on" if record.reasoning == "on" else "off" if record.reasoning else None,
        values_from=job.path,
    )


def _arguments(job: Job) -> HarborArgs:
    args = parse_args(job.harbor_args)
    # On resuming a plain Harbor job, format 1 recorded its arguments without the base URL.
    lost_route = any(agent.base_url for agent in job.spec.agents) and not args.has("--base-url", "-c")
    return parse_args(hide_secrets(rerun_args(job.spec, job.path))) if lost_route else args


def sweep_of(sample: Job, settings: Settings) -> RunRequest:
    if not (sample.record and sample.record.sample):
        raise Refusal(f"{sample.name} is not a sample of a larger sweep.")
    return replace(request_like(sample, settings), harbor_args=sample.harbor_args)
