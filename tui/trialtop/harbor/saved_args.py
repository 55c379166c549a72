"""The arguments that would run a job again, from its config.json. Harbor saves agents' options in clear."""

import re

from trialtop.core.run_spec import args_of_config
from trialtop.core.text import MASK, safe
from trialtop.harbor.secrets import hide_secrets

_SECRET_FIELD = re.compile(r"key(?!_?name)|secret|token(?!s|iz)|passw|credential|auth|header|cookie", re.IGNORECASE)


def rerun_args(config: object) -> tuple[str, ...]:
    try:
        return tuple(map(safe, hide_secrets(args_of_config(_masked(config, secret=False)))))
    except RecursionError:
        return ()


def _masked(value: object, secret: bool) -> object:
    if isinstance(value, dict):
        return {name: _masked(inner, secret or bool(_SECRET_FIELD.search(name))) for name, inner in value.items()}
    if isinstance(value, list):
        return [_masked(inner, secret) for inner in value]
    return MASK if secret and isinstance(value, str) and not re.fullmatch(r"\$\{\w+\}", value) else value
