"""What an action returns before it destroys or spends: the question to ask, and what an answer does."""

from collections.abc import Callable
from pathlib import Path

from msgspec import Struct


class Outcome(Struct, frozen=True):
    message: str = ""  # for the user
    started: tuple[Path, ...] = ()  # jobs that were just handed to a supervisor


class Plan[T](Struct, frozen=True, kw_only=True):
    """Making one changes nothing. Both making and applying can block, and both can raise a `Refusal`."""

    apply: Callable[[], T]
    title: str = ""  # the question; a plan with none is applied without asking
    text: str = ""  # what a yes would do
    yes: str = "yes"
    no: str = "no"
    decline: Callable[[], T] | None = None  # where a no has an effect of its own
