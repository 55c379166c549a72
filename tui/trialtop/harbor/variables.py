"""The variables that `harbor run` has once it has loaded its .env files. `harbor job resume` loads none."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from trialtop.core.errors import BadInput
from trialtop.core.run_spec import HarborArgs
from trialtop.jobs.launch_files import Member

ENV_DEFAULTS = (".env.local",)


def harbor_variables(args: HarborArgs) -> dict[str, str]:
    return _read(ENV_DEFAULTS) | dict(os.environ) | _read(env_files(args))


def saved_variables(member: Member, base: Mapping[str, str]) -> dict[str, str]:
    return _read(member.env_defaults, member.cwd) | dict(base) | _read(member.env_files, member.cwd)


def env_files(args: HarborArgs) -> tuple[str, ...]:
    """Harbor loads only the last."""
    return tuple(args.all("--env-file")[-1:])


def _read(names: Iterable[str], folder: str = "") -> dict[str, str]:
    from dotenv import dotenv_values

    try:
        files = [dotenv_values(path) for name in names if (path := Path(folder, name)).is_file()]
    except (OSError, ValueError) as error:
        raise BadInput(f"Harbor's .env file cannot be read: {error}") from None
    return {name: value for file in files for name, value in file.items() if value is not None}
