"""trialtop's own regular expressions. Compiling them all at import would take a twentieth of every start."""

import re
from functools import cache
from typing import Any, cast


def regex[S: (str, bytes)](source: S, flags: int = 0) -> re.Pattern[S]:
    """As `re.compile`, but the work waits until the pattern is first used."""
    return cast(re.Pattern[S], _Uncompiled(source, flags))


class _Uncompiled:
    def __init__(self, source: str | bytes, flags: int) -> None:
        self._source, self._flags = source, flags

    def __getattr__(self, name: str) -> Any:
        value = getattr(re.compile(self._source, self._flags), name)
        setattr(self, name, value)
        return value


@cache
def caseless(source: str) -> re.Pattern[str]:
    """For the words of a rule, where `^` and `$` hold at each line."""
    return re.compile(source, re.IGNORECASE | re.MULTILINE)
