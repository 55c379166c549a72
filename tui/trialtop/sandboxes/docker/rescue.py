"""Stops the agents that go on spending inside containers after a cancel or Harbor's death, and saves their logs."""

import contextlib
import tarfile
import tempfile
from collections.abc import Iterable
from pathlib import Path

from trialtop.core.errors import Refusal
from trialtop.core.machine import compose_name, trial_of_project
from trialtop.launch.owners import own_trials
from trialtop.sandboxes.docker.engine import AGENT_LOGS, PATIENT, Engine, container_name, main_container, project_of

LARGEST_RESCUE = 2**30


def cut_network(trial_names: Iterable[str]) -> None:
    """Harbor takes 10 seconds to stop a container. It needs no network for that; the agent inside does, to spend."""
    engine, trials = Engine(), set(map(compose_name, trial_names))
    with contextlib.suppress(Refusal), engine.api() as api:
        for container in api.containers():
            if trial_of_project(project_of(container)) in trials:
                for network in container["NetworkSettings"]["Networks"]:
                    with contextlib.suppress(Refusal), engine.api():
                        api.disconnect_container_from_network(container["Id"], network)


def rescue_logs(job_path: Path) -> None:
    """Every container is stopped before the first copy, so that a slow copy costs no money."""
    engine, trials = Engine(PATIENT), own_trials(job_path)
    try:
        with engine.api() as api:
            listed = api.containers(all=True)
    except Refusal:
        return
    containers = [(trials[key], c) for c in listed if (key := trial_of_project(project_of(c)) or "") in trials]
    for _, container in containers:
        with contextlib.suppress(Refusal), engine.api() as api:
            api.kill(container["Id"])
    for trial, container in containers:
        mounted = any(mount["Destination"] == AGENT_LOGS for mount in container["Mounts"] or ())
        unfinished = (job_path / trial).is_dir() and not (job_path / trial / "result.json").exists()
        if unfinished and not mounted and container_name(container) == main_container(trial):
            with contextlib.suppress(Refusal, tarfile.TarError), engine.api() as api:
                _unpack(api.get_archive(container["Id"], AGENT_LOGS)[0], job_path / trial)


def _unpack(chunks: Iterable[bytes], trial_dir: Path) -> None:
    """An agent wrote this archive, so only plain files under agent/ are taken, and none replaces Harbor's own."""
    with tempfile.TemporaryFile(dir=trial_dir) as spool:
        for chunk in chunks:
            if spool.tell() > LARGEST_RESCUE:
                break
            spool.write(chunk)
        spool.seek(0)
        with tarfile.open(fileobj=spool) as archive:
            for member in archive:
                if member.isreg() and member.name.startswith("agent/") and not (trial_dir / member.name).exists():
                    archive.extract(member, trial_dir, filter="data")
