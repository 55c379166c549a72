"""Reads trialtop's own files at the top of a job folder."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from trialtop.core.files import Unreadable, decode, stamp, whole_lines
from trialtop.core.record import Call, Event, HostSample, LaunchRecord, Mark, Replaced, Stored

FILE_OF: dict[type[Stored], str] = {
    LaunchRecord: "trialtop.json",
    Mark: "trialtop-trials.jsonl",
    Event: "trialtop-events.jsonl",
    HostSample: "trialtop-host.jsonl",
    Call: "trialtop-ledger.jsonl",
    Replaced: "trialtop-replaced.jsonl",
}


class RecordTail[R: Stored]:
    """Follows one file of records from where it was left. Text in them is not yet safe to show."""

    def __init__(self, job_path: Path, kind: type[R]) -> None:
        self._path = f"{job_path}/{FILE_OF[kind]}"
        self._kind = kind
        self._offset = 0

    def backlog(self) -> int:
        """Bytes not yet read."""
        return found[1] - self._offset if (found := stamp(self._path)) else 0

    def __iter__(self) -> Iterator[R]:
        with suppress(Unreadable):
            for line, offset in whole_lines(self._path, self._offset):
                self._offset = offset
                with suppress(Unreadable):
                    yield decode(line, self._kind)


def read_records[R: Stored](job_path: Path, kind: type[R]) -> list[R]:
    return list(RecordTail(job_path, kind))
