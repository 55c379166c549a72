"""Keys that were written into Harbor's arguments."""

import os
import re
from collections.abc import Iterable

from trialtop.core.run_spec import HarborArgs, Option, parse_args
from trialtop.core.text import MASK, SECRET_NAME, mask

# NAME=value, "name": "value" inside JSON, or an HTTP header.
_NAMED_SECRET = re.compile(
    r"(?i)((?:(?<![a-z])key|apikey|secret|token|password|credentials?|authorization|cookie)"
    r"""(?:=|["']\s*:\s*["']|: )(?:(?:bearer|basic|token) )?+)(?!\$\{)[^\s"']{8,}(?:(?<=;) [^\s"']+)*"""
)
_URL_PASSWORD = re.compile(r"(://[^\s/:@]+:)[^\s/@]+(?=@)")


def hide_secrets(args: Iterable[str]) -> tuple[str, ...]:
    return tuple(_URL_PASSWORD.sub(rf"\1{MASK}", _NAMED_SECRET.sub(rf"\1{MASK}", mask(arg))) for arg in args)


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
