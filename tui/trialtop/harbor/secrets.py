"""Keys that were written into Harbor's arguments or its config. Harbor saves agents' options in clear."""

import os
import re
from collections.abc import Iterable
from typing import Any

from trialtop.core.harbor_args import HarborArgs, Option, parse_args
from trialtop.core.text import MASK, SECRET_NAME, mask, safe

# NAME=value, "name": "value" inside JSON, or an HTTP header.
_NAMED_SECRET = re.compile(
    r"(?i)((?:(?<![a-z])key|apikey|secret|token|password|credentials?|authorization|cookie)"
    r"""(?:=|["']\s*:\s*["']|: )(?:(?:bearer|basic|token) )?+)(?!\$\{)[^\s"']{8,}(?:(?<=;) [^\s"']+)*"""
)
_URL_PASSWORD = re.compile(r"(://[^\s/:@]+:)[^\s/@]+(?=@)")
_SECRET_FIELD = re.compile(r"key(?!_?name)|secret|token(?!s|iz)|passw|credential|auth|header|cookie", re.IGNORECASE)


def hide_secrets(args: Iterable[str]) -> tuple[str, ...]:
    return tuple(map(_hidden, args))


def without_secrets(config: Any, secret: bool = False) -> Any:
    """A config whose every text is safe to show. All that lies under a secret's name is masked, but `${NAME}`."""
    if isinstance(config, dict):
        return {
            safe(name): without_secrets(value, secret or bool(_SECRET_FIELD.search(name)))
            for name, value in config.items()
        }
    if isinstance(config, list):
        return [without_secrets(value, secret) for value in config]
    if not isinstance(config, str) or re.fullmatch(r"\$\{\w+\}", config):
        return config
    return MASK if secret else _hidden(safe(config))


def _hidden(text: str) -> str:
    return _URL_PASSWORD.sub(rf"\1{MASK}", _NAMED_SECRET.sub(rf"\1{MASK}", mask(text)))


def refer_to_secrets(args: Iterable[str]) -> tuple[str, ...]:
    """Undoes the shell's expansion in `--ae K=$K`: Harbor reads `${K}` itself, so no key is on its command line."""
    names = {value: name for name, value in os.environ.items() if value and SECRET_NAME.search(name)}

    def referring(option: Option) -> Option:
        name, _, value = (option.value or "").partition("=")
        if option.flag not in ("--ae", "--ve") or value not in names or not SECRET_NAME.search(name):
            return option
        pair = f"{name}=${{{name if os.environ.get(name) == value else names[value]}}}"
        return Option(option.flag, pair, (option.flag, pair))

    return HarborArgs(tuple(map(referring, parse_args(args).options))).words
