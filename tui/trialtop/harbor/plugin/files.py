"""Writing that the gate and the supervisor share."""

import errno
import json
from pathlib import Path

NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
SLACK = 4096  # spaces after the JSON, into which it can grow when the disk is full


def append_line(path: Path, **facts: object) -> None:
    with path.open("a") as file:
        file.write(json.dumps({"format": 1, **facts}) + "\n")


def write_even_if_full(path: Path, content: bytes) -> None:
    """Replaces a JSON file whole or, with no room for a draft, overwrites it in the room that it already has."""
    draft = path.with_name(f".{path.name}.new")
    try:
        draft.write_bytes(content + b" " * SLACK)
        draft.replace(path)
    except OSError as error:
        if error.errno not in NO_ROOM or not path.exists() or (room := path.stat().st_size) < len(content):
            raise
        draft.unlink(missing_ok=True)
        with path.open("r+b", buffering=0) as file:
            file.write(content.ljust(room))
