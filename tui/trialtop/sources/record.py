"""Reads trialtop's own files at the top of a job folder."""

from pathlib import Path

import msgspec

from trialtop.model.record import Call, Event, HostSample, LaunchRecord, Mark, Replaced, Stored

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
        self._path = job_path / FILE_OF[kind]
        self._decoder = msgspec.json.Decoder(kind)
        self._offset = 0

    def new(self) -> list[R]:
        records = []
        try:
            with self._path.open("rb") as file:
                file.seek(self._offset)
                for line in file:
                    if not line.endswith(b"\n"):
                        break
                    self._offset += len(line)
                    try:
                        records.append(self._decoder.decode(line))
                    except (msgspec.DecodeError, UnicodeDecodeError):
                        continue
        except OSError:
            pass
        return records


def read_records[R: Stored](job_path: Path, kind: type[R]) -> list[R]:
    return RecordTail(job_path, kind).new()
