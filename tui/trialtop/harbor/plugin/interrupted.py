"""Remembers that a Harbor has had its one SIGINT, on the process itself, since a disk can be full or read-only.

The mark is the process's limit on file locks, which Linux keeps but has not enforced since 2.4. It is set to the
process's own PID, so that a child which inherits the limit does not inherit the mark.
"""

import resource

_RLIMIT_LOCKS = 10


def mark_interrupted(pid: int) -> bool:
    """False if the mark was there already. Of several callers at once, only one gets True."""
    try:
        hard = resource.prlimit(pid, _RLIMIT_LOCKS)[1]
        return resource.prlimit(pid, _RLIMIT_LOCKS, (pid, hard))[0] != pid
    except (OSError, ValueError):
        return True  # it runs under another group, say after `newgrp`; the note in the state folder then stands alone


def is_interrupted(pid: int) -> bool:
    try:
        return resource.prlimit(pid, _RLIMIT_LOCKS)[0] == pid
    except OSError:
        return False
