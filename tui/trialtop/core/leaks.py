"""Where a job's files hold something shaped like an API key."""

from msgspec import Struct


class Leaks(Struct, frozen=True):
    """The field names are JSON keys."""

    files: tuple[str, ...]  # relative to the job's folder
    searched_all: bool
