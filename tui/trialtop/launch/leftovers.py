"""An agent inside a container goes on calling its model after Harbor has stopped listening. These end that."""

from collections.abc import Collection
from pathlib import Path

from trialtop.core.job import Job
from trialtop.core.machine import Freed
from trialtop.core.trial import Phase
from trialtop.launch.cleanup import remove_leftovers
from trialtop.sandboxes.docker.rescue import cut_network, rescue_logs


def tidy_up(job: Path) -> Freed:
    """For a job whose Harbor is gone."""
    rescue_logs(job)
    return remove_leftovers(job)


def stop_spending(job: Job, names: Collection[str] | None, done: set[str]) -> set[str]:
    """Cuts off the agents of these trials, or of all, while Harbor takes its time to stop them. Returns which."""
    working = {trial.name for trial in job.trials if trial.name and trial.phase is Phase.AGENT}
    chosen = (working if names is None else working.intersection(names)) - done
    if chosen:
        cut_network(chosen)
    return chosen
