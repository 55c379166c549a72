"""What must be true before a job is resumed. Harbor's own resume deletes first and checks afterwards."""

import os
import re
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from trialtop.core.errors import Refusal
from trialtop.core.files import Unreadable, read_json
from trialtop.core.job import Job, JobState
from trialtop.core.record import LaunchRecord
from trialtop.core.run_spec import parse_args
from trialtop.core.settings import ModelHost
from trialtop.core.text import safe_line
from trialtop.harbor.install import harbor_version, release_of
from trialtop.harbor.variables import saved_variables
from trialtop.jobs.launch_files import Member
from trialtop.jobs.liveness import liveness
from trialtop.launch.grid import AMBIENT_KEYS, HOST_KEY

FOLLOWS_MOVED_JOBS = (0, 26)  # an older Harbor goes to the folder that the job's config names


class _Source(Struct):
    path: str | None = None
    git_url: str | None = None
    repo: str | None = None
    registry_path: str | None = None


class _Settable(Struct):
    env: dict[str, str] = {}
    name: str | None = None
    import_path: str | None = None
    model_name: str | None = None
    kwargs: dict[str, Any] = {}


class SavedConfig(Struct):
    job_name: str | None = None
    jobs_dir: str = "jobs"
    datasets: list[_Source] = []
    tasks: list[_Source] = []
    agents: list[_Settable] = []
    environment: _Settable | None = None
    verifier: _Settable | None = None

    def parts(self) -> list[_Settable]:
        return [part for part in (*self.agents, self.environment, self.verifier) if part]

    def local_paths(self) -> list[str]:
        local = [source for source in (*self.datasets, *self.tasks) if not source.git_url and not source.repo]
        return [os.path.expanduser(path) for source in local for path in (source.path, source.registry_path) if path]

    def variables(self) -> list[str]:
        """The host's variables that the job takes, and has no default for."""
        values = (value for part in self.parts() for value in part.env.values())
        return sorted({name for value in values for name in re.findall(r"\$\{(\w+)\}", value)})


def read_config(job: Job) -> SavedConfig:
    if not job.path.exists():
        raise Refusal(f"{job.name} never began, so there is nothing to resume. Run it again.")
    try:
        if config := read_json(str(job.path / "config.json"), SavedConfig):
            return config
        problem = "it is missing"
    except Unreadable as error:
        problem = safe_line(str(error))
    raise Refusal(f"Harbor cannot resume {job.name} without its config.json: {problem}.")


def require_idle(path: Path) -> None:
    now = liveness(path)
    if now.state.live:
        raise Refusal(f"{path.name} is {now.state}, and a second Harbor would delete its trials. Wait, or cancel it.")
    if now.state is JobState.UNKNOWN:
        raise Refusal(f"Another user or program may be running {path.name}. Resume it as that user, or there.")


def checked_member(job: Job, config: SavedConfig, member: Member, harbor: Path) -> Member:
    member = replace(member, cwd=_working_folder(job, config, member.cwd, _same_version(job, harbor)))
    _require_variables(job, config, member)
    return member


def _same_version(job: Job, harbor: Path) -> str | None:
    version = harbor_version(harbor)
    if version and job.harbor_version and version != job.harbor_version:
        raise Refusal(
            f"{job.name} was run by Harbor {job.harbor_version}, and {harbor} is {version}. "
            f"Install harbor=={job.harbor_version} in an environment of its own, and name it with --harbor."
        )
    return version


def inferred_member(job: Job, config: SavedConfig, hosts: dict[str, ModelHost]) -> Member:
    """How to run a job that no launch on this machine has run, as far as its files tell."""
    record = job.record or LaunchRecord(harbor_args=job.harbor_args)
    member = Member(str(job.path), record.cwd, record, docker=job.sandbox == "docker")
    if record.pin and any("api_base" in agent.kwargs for agent in config.agents):
        if record.pin not in hosts:
            raise Refusal(f"{job.name} ran on the host {record.pin}. Add that host to the settings, with its key.")
        key = hosts[record.pin].key_variable
        others = {host.key_variable for host in hosts.values()} | set(AMBIENT_KEYS)
        return replace(member, copy_env=((HOST_KEY, key),), unset_env=tuple(others), variables=(key,))
    args = parse_args(job.harbor_args)
    routed = (args.get("-m") or "").startswith("openrouter/") and args.agent not in ("oracle", "nop")
    return replace(member, variables=("OPENROUTER_API_KEY",) if routed and ":" not in args.agent else ())


def _working_folder(job: Job, config: SavedConfig, recorded: str, version: str | None) -> str:
    """Harbor saves paths as they were typed, and not the folder that they were typed in."""
    saved = Path(config.jobs_dir, config.job_name or job.path.name)
    implied = job.path.parents[len(saved.parts) - 1 :][:1]
    folders = [folder for folder in (Path(recorded or "."), *implied, Path()) if folder.is_dir()]
    with_tasks = [folder for folder in folders if all((folder / path).exists() for path in config.local_paths())]
    if not with_tasks:
        missing = next(path for path in config.local_paths() if not os.path.exists(path))
        raise Refusal(
            f"{job.name} ran the tasks at {safe_line(missing)}, which is not there. "
            "Put them back, or resume from the folder in which the job was started."
        )
    follows = version and release_of(version) >= FOLLOWS_MOVED_JOBS
    for folder in with_tasks:
        if follows or (folder / saved).resolve() == job.path.resolve():
            return str(folder.absolute())
    raise Refusal(f"{job.name} has moved, and this Harbor would resume it at {safe_line(str(saved))}. Move it back.")


def _require_variables(job: Job, config: SavedConfig, member: Member) -> None:
    if masked := [name for part in config.parts() for name, value in part.env.items() if "****" in value]:
        name = safe_line(masked[0])
        raise Refusal(
            f"Harbor saved {name} masked, and would resume {job.name} with the mask as its value. "
            f"Start a new job, with {name} exported and --ae '{name}=${{{name}}}'."
        )
    for file in member.env_files:
        if not Path(member.cwd, file).is_file():
            raise Refusal(f"{job.name} was started with --env-file {file}, which is gone. Put it back.")
    given = {name for part in config.parts() for name, value in part.env.items() if "${" not in value}
    present = {name for name, value in saved_variables(member, os.environ).items() if value}
    present |= {name for name, source in member.copy_env if source in present}
    if missing := sorted(({*member.variables} - given | {*config.variables()}) - present):
        raise Refusal(f"{job.name} needs {', '.join(missing)} again. Export that, then try once more.")
