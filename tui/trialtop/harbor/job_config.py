"""What Harbor will make of its arguments: the config files and variables that they name, and the tasks."""

import os
from fnmatch import fnmatchcase
from glob import glob
from pathlib import Path
from typing import Any

import msgspec

from trialtop.core.errors import BadInput
from trialtop.core.run_spec import HarborArgs, args_of_config, parse_args

MAX_CONFIG_BYTES = 4 * 1024 * 1024
_SOURCE_FLAGS = ("-p", "-d", "-t", "--repo", "--task-git-url", "--registry-path", "--registry-url", "-i", "-x", "-l")


def remote_config(args: HarborArgs) -> str | None:
    return next((source for source in args.all("-c") if "://" in source), None)


def with_config(args: HarborArgs) -> HarborArgs:
    """The arguments in force: those of each `-c` file, then the flags. To read, never to run."""
    layers = [_config_args(Path(source)) for source in args.all("-c") if "://" not in source]
    merged = HarborArgs()
    for layer in (*layers, args):
        if layer.has("-a"):
            merged = merged.without("-a", "-m", "--ak", "--ae")
        if layer.has("-p", "-d", "-t", "--repo"):
            merged = merged.without(*_SOURCE_FLAGS)
        merged = HarborArgs(merged.options + layer.options)
    return merged


def _config_args(path: Path) -> HarborArgs:
    try:
        if path.stat().st_size > MAX_CONFIG_BYTES or not path.is_file():
            raise BadInput(f"The job config {path} is not a file of at most {MAX_CONFIG_BYTES >> 20} MiB.")
        decode = msgspec.json.decode if path.suffix == ".json" else msgspec.yaml.decode
        config = decode(path.read_text(encoding="utf-8-sig"), type=dict[str, Any])
        args = parse_args(args_of_config(config))
    except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
        raise BadInput(f"The job config {path} cannot be read: {' '.join(str(error).split())}") from None
    for flag, key in (("--job-name", "job_name"), ("-o", "jobs_dir")):
        if config.get(key):
            args = args.plus(flag, str(config[key]))
    return args


def local_tasks(args: HarborArgs) -> dict[str, Path]:
    """The folder of every task of a local path, by name, before any filter."""
    if not args.local_path:
        return {}
    path = Path(args.local_path)
    if is_one_task(args):
        return {path.absolute().name: path}
    # Unlike pathlib's, this glob never raises, whatever was typed as the path.
    files = glob("*/task.toml", root_dir=path, include_hidden=True) if os.path.isdir(path) else []
    return {name: path / name for name in sorted(map(os.path.dirname, files))}


def is_one_task(args: HarborArgs) -> bool:
    """Harbor ignores filters on a single task."""
    return args.has("-t") or bool(args.local_path and os.path.isfile(Path(args.local_path, "task.toml")))


def matching(names: list[str], patterns: list[str]) -> list[str]:
    return [name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns)]


def chosen_tasks(args: HarborArgs, names: list[str]) -> list[str]:
    if is_one_task(args):
        return names
    excluded = set(matching(names, args.all("-x")))
    return [name for name in matching(names, args.all("-i") or ["*"]) if name not in excluded][: args.number("-l")]


def planned_trials(args: HarborArgs) -> int | None:
    """For a remote dataset it is known only from `-l`, or from tasks that are named one by one."""
    if args.local_path:
        tasks: int | None = len(chosen_tasks(args, list(local_tasks(args))))
    else:
        named = {pattern.rpartition("/")[2] for pattern in args.all("-i")}
        exact = 1 if args.has("-t") else 0 if set("".join(named)) & set("*?[") else len(named)
        tasks = min(filter(None, (exact, args.number("-l"))), default=None)
    return None if tasks is None else tasks * args.attempts * max(1, len(args.all("-m")))
