"""Finds API keys in a job's own files, since people publish those folders."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from trialtop.core.files import MIB, Unreadable, read_bytes
from trialtop.core.leaks import Leaks
from trialtop.core.text import mask, safe_line

QUICK_SEARCH = 128 * MIB
_COST_OF_OPENING = 16 * 1024
_CHUNK, _OVERLAP = 4 * MIB, 256
# Masking is slow, so only long words get it. They are quick to find once every word character is the same one.
_FLATTEN = bytes(ord("w" if re.match(rb"[\w-]", bytes([byte])) else " ") for byte in range(256))
_LONG_WORD = re.compile(b"w" * 20 + b"+")
_OPENROUTER_KEY = re.compile(rb"sk-or-\S{3}")


def find_leaks(job_path: Path, budget: float = QUICK_SEARCH) -> Leaks:
    """Searches about `budget` bytes, the job's own files before its trials'."""
    found: list[str] = []
    searched_all = True
    for path, size in _files(job_path):
        budget -= _COST_OF_OPENING
        if budget < 0:
            return Leaks(tuple(found), searched_all=False)
        if size > budget:
            searched_all = False
            continue
        budget -= size
        with suppress(Unreadable):
            if any(_holds_key(read_bytes(path, _CHUNK + _OVERLAP, start) or b"") for start in range(0, size, _CHUNK)):
                found.append(safe_line(os.path.relpath(path, job_path)))
    return Leaks(tuple(found), searched_all)


def _files(job_path: Path) -> Iterator[tuple[str, int]]:
    """Links are not followed: what they lead to is not published with the folder."""
    folders = [str(job_path)]
    while folders:
        with suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in sorted(entries, key=lambda entry: entry.name):
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                elif entry.is_file(follow_symlinks=False):
                    yield entry.path, entry.stat().st_size


def _holds_key(data: bytes) -> bool:
    words = (*_LONG_WORD.finditer(data.translate(_FLATTEN)), *_OPENROUTER_KEY.finditer(data))
    in_context = {data[max(0, word.start() - len("Bearer ")) : word.end()] for word in words}
    text = b" ".join(in_context).decode("latin-1")
    return mask(text) != text
