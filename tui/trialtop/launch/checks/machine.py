"""The machine: disk, memory, cores, logout and the network's variables."""

import getpass
import os
import shlex
import shutil
import socket
import tomllib
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import replace

from trialtop.core.files import MIB, read_text
from trialtop.core.flag_edit import FlagEdit
from trialtop.core.machine import DISK_HEADROOM, Host
from trialtop.core.run_spec import RunSpec
from trialtop.core.units import plural, size
from trialtop.harbor.datasets import chosen_folders
from trialtop.host.commands import ask
from trialtop.host.gauges import HostSampler
from trialtop.launch.checks.findings import Findings, blocker, note, ok, problem
from trialtop.sandboxes import sandboxes_for

USUAL_TASK_MIB = 2048
CROWDED = "live jobs"  # the check that finds no room beside them
QUEUE = FlagEdit("--queue")
LOG_HEADROOM = 10**9
DOCKER_NETWORKS = 30  # what Docker's default address pools hold
ADD_SWAP = "sudo sh -c 'f=/swap-harbor; fallocate -l 4G $f && chmod 600 $f && mkswap $f && swapon $f'"
CA_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
PROXY_VARIABLES = ("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "https_proxy", "http_proxy", "all_proxy")
_LOGIND = ("org.freedesktop.login1", "/org/freedesktop/login1", "org.freedesktop.login1.Manager")


def check_disk(jobs_dir: Path, environment: str = "docker", *, floor: int | None = None) -> Findings:
    sandboxes = sandboxes_for(environment, timeout=1)
    nearest = next(path for path in (jobs_dir.absolute(), *jobs_dir.absolute().parents) if os.path.lexists(path))
    if not (os.path.isdir(nearest) and os.access(nearest, os.W_OK | os.X_OK)):
        yield blocker("disk", f"Jobs cannot be written under {nearest}.", "trialtop run --jobs-dir ~/jobs …")
    for disk in HostSampler(jobs_dir, sandboxes.data_paths).sample().disks:
        free = f"{size(disk.free)} free at {disk.path} ({disk.label})"
        # With the engine down, its images are most likely on the jobs' disk.
        with_images = disk.holds_images or (sandboxes.local and not sandboxes.data_paths())
        headroom = DISK_HEADROOM if with_images else LOG_HEADROOM
        fix = "trialtop clean" if sandboxes.local else f"du -xh -d1 {shlex.quote(disk.path)}"
        if disk.free < headroom:
            why = ", since a task's image can take 6 GB" if with_images else ""
            yield problem("disk", f"Only {free}. Keep {size(headroom)}{why}.", fix, sure_to_fail=disk.free < MIB)
        elif disk.free_inodes_share is not None and disk.free_inodes_share < 0.05:
            yield problem("disk", f"{disk.path} has room, but is running out of inodes.", fix)
        else:
            yield ok("disk", free)
        if floor and disk.free < floor:
            message = f"The disk floor of {size(floor)} is above the {free}, so trials will be held."
            yield problem("disk", message, FlagEdit("--min-free-disk", "auto"))


def _memory_of(host: Host) -> str:
    swap = f"{size(host.swap_total - host.swap_used, binary=True)} of swap" if host.swap_total else "no swap"
    return f"{size(host.memory_available, binary=True)} of RAM available and {swap}"


def _host() -> Host:
    return HostSampler(Path(), tuple).sample()


def trials_that_fit() -> int:
    """How many usual trials this machine has cores and memory for, now."""
    host = _host()
    return max(1, min(host.cores, host.memory_available // (USUAL_TASK_MIB * MIB)))


def check_memory() -> Findings:
    host, fit = _host(), trials_that_fit()
    room = f"{plural(host.cores, 'core')}, {_memory_of(host)}: room for about {plural(fit, 'trial')} at once"
    if host.swap_total or host.memory_total > 8 * 2**30:
        yield ok("memory", room)
    else:
        yield problem("memory", f"{room}. With no swap, a peak kills a trial.", ADD_SWAP)


class _Limits(msgspec.Struct):
    memory_mb: int | None = None
    memory: str = ""  # the older spelling, such as "2G"
    cpus: float = 1

    @property
    def mib(self) -> float:
        worth = {"G": 1024, "M": 1}.get(self.memory[-1:].upper())
        return self.memory_mb or (float(self.memory[:-1]) * worth if worth else USUAL_TASK_MIB)


def _task_limits(spec: RunSpec) -> list[_Limits]:
    texts = (read_text(f"{folder}/task.toml", MIB) for source in spec.sources for folder in chosen_folders(source))
    tables = (tomllib.loads(text).get("environment", {}) for text in texts)
    return [msgspec.convert(table, _Limits, strict=False) for table in tables]


def _worst_case(spec: RunSpec, limits: list[_Limits]) -> tuple[int, float]:
    """How many trials a job runs at once, and the bytes that its hungriest may take together."""
    repeats, concurrency = spec.trials_per_task, max(1, spec.n_concurrent_trials)
    override = spec.environment.override_memory_mb
    asked = sorted((override or limit.mib for limit in limits), reverse=True)
    each_job = [mib for mib in asked[:concurrency] for _ in range(min(repeats, concurrency))]
    per_job = min(concurrency, len(each_job) or concurrency)
    return per_job, (sum(each_job[:per_job]) or (override or USUAL_TASK_MIB) * per_job) * MIB


def check_beside(spec: RunSpec, jobs: int, others: Mapping[Path, RunSpec]) -> Findings:
    """Counts the live jobs too. What they use now is no guide, so both sides count at their worst."""
    host = _host()
    loads = [_worst_case(each, _task_limits(each)) for each in (*[spec] * jobs, *others.values())]
    at_once, need = (sum(column) for column in zip(*loads, strict=True))
    load = f"With {', '.join(job.name for job in others)}, {plural(int(at_once), 'trial')} run at once"
    if need > (room := host.memory_total + host.swap_total):
        yield problem(CROWDED, f"{load} and may take {size(need, binary=True)} of {size(room, binary=True)}.", QUEUE)
    if at_once > host.cores:
        yield problem(CROWDED, f"{load} on {plural(host.cores, 'core')}: starved trials time out.", QUEUE)


def check_load(spec: RunSpec, jobs: int, *, after_others: bool = False) -> Findings:
    """Counts the worst case in every job. `after_others` says that the memory now in use will be free by then."""
    host, limits = _host(), _task_limits(spec)
    host = replace(host, memory_available=host.memory_total) if after_others else host
    per_job, need = _worst_case(spec, limits)
    at_once, need, assumed = per_job * jobs, need * jobs, spec.environment.override_memory_mb or USUAL_TASK_MIB
    load = f"{plural(at_once, 'trial')} at once" + (f" ({per_job} in each of {jobs} jobs)" if jobs > 1 else "")
    takes = f"may take {size(need, binary=True)}" + ("" if limits else f" at a guess of {assumed:,} MiB each")
    room = host.memory_available + host.swap_total - host.swap_used
    if need > room:
        fit = int(room * per_job // need)
        yield problem("memory", f"{load} {takes}, with {_memory_of(host)}.", _at_once(fit) if fit else ADD_SWAP)
    else:
        yield ok("memory", f"{load} {takes}, with {_memory_of(host)}")
    if at_once > host.cores and per_job > 1:
        message = f"{load} on {plural(host.cores, 'core')}: starved trials time out."
        yield problem("cores", message, _at_once(host.cores // jobs))
    cpus_chosen = spec.environment.override_cpus or spec.environment.cpu_enforcement_policy not in (None, "auto")
    if not cpus_chosen and (large := sum(limit.cpus > host.cores for limit in limits)):
        message = f"Docker will refuse {plural(large, 'task')}, for asking more than {plural(host.cores, 'core')}."
        yield problem("cores", message, FlagEdit("--override-cpus", str(host.cores)))
    if at_once > DOCKER_NETWORKS:
        message = f"{load} need a network each, and Docker's default address pools hold about {DOCKER_NETWORKS}."
        yield problem("docker", message, _at_once(DOCKER_NETWORKS // jobs))


def _at_once(trials: int) -> FlagEdit:
    return FlagEdit("-n", str(max(1, trials)))


def check_logout() -> Findings:
    settings = ("KillUserProcesses", "KillOnlyUsers", "KillExcludeUsers")
    answer = ask("busctl", "get-property", *_LOGIND, *settings) if shutil.which("busctl") else None
    if answer is None or answer.returncode:
        if os.path.isdir("/run/systemd/system"):
            yield note("logout", "Not checked: logind did not say whether a logout ends detached processes.")
        else:
            yield ok("logout", "A logout leaves detached processes running")
        return
    kills, only, excluded = (shlex.split(line) for line in answer.stdout.splitlines())
    user = getpass.getuser()
    # logind's own order. The lists come as `as COUNT NAME…`, and root is excluded while that list is empty.
    killed = user not in (excluded[2:] or ["root"]) and (user in only[2:] if only[2:] else kills[1] == "true")
    if killed and ask("loginctl", "show-user", user, "--property=Linger").stdout.strip() != "Linger=yes":
        yield problem("logout", "Logging out will kill a run on this machine.", "loginctl enable-linger")
    else:
        yield ok("logout", "A logout leaves a run going")


def check_network(variables: Mapping[str, str]) -> Findings:
    for name in CA_VARIABLES:
        paths = variables.get(name, "")
        if paths and not any(os.access(path, os.R_OK) for path in paths.split(":")):
            yield problem("network", f"{name} is {paths}, which cannot be read.", f"unset {name}")
    proxies = {variables[name]: name for name in reversed(PROXY_VARIABLES) if variables.get(name)}
    for proxy, name in proxies.items():
        # A proxy's URL can hold a password, so only its host is ever shown.
        try:
            url = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
            host, port = url.hostname, url.port or {"http": 80, "https": 443}.get(url.scheme, 1080)
        except ValueError:
            host = None
        if not host:
            yield problem("network", f"{name} is not a URL.", f"unset {name}")
            continue
        try:
            socket.create_connection((host, port), timeout=1.5).close()
        except (OSError, UnicodeError):
            yield problem("network", f"{name} points at {host}:{port}, where nothing answers.", f"unset {name}")
        else:
            yield ok("network", f"The proxy in {name} answers")
