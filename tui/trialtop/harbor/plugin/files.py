"""Writing that the gate and the supervisor share."""

import contextlib
from pathlib import Path

SLACK = 4096  # spaces after the JSON, into which it can grow when the disk is full


def write_even_if_full(path: Path, content: bytes) -> None:
    """Replaces a JSON file whole or, if no draft can be written, overwrites it in the room that it already has."""
    draft = path.with_name(f".{path.name}.new")
    try:
        draft.write_bytes(content + b" " * SLACK)
        draft.replace(path)
    except OSError:
        with contextlib.suppress(OSError):
            draft.unlink()
        if not path.exists() or (room := path.stat().st_size) < len(content):
            raise
        with path.open("r+b", buffering=0) as file:
            file.write(content.ljust(room))
