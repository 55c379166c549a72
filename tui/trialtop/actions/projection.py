"""What a sweep is likely to cost and take."""

from collections.abc import Sequence

from trialtop.core.launch import PlannedJob
from trialtop.core.run_spec import parse_args
from trialtop.harbor.job_config import planned_trials, with_config
from trialtop.report.projection import projection


def run_projection(jobs: Sequence[PlannedJob]) -> str:
    args = with_config(parse_args(jobs[0].args))
    trials = planned_trials(args)
    total, at_once = trials and trials * len(jobs), args.concurrency * len(jobs)
    return projection(args.agent, args.get("-m"), args.dataset, total, at_once, jobs[0].path.parent)
