"""For the review screen, until it takes its projection from actions/."""

from trialtop.core.harbor_args import HarborArgs
from trialtop.harbor import datasets
from trialtop.harbor.spec import spec_of_args


def with_config(args: HarborArgs) -> HarborArgs:
    return args


def planned_trials(args: HarborArgs) -> int | None:
    return datasets.planned_trials(spec_of_args(args.words))
