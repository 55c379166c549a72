"""What a launch keeps in the state folder. The gate reads these as plain JSON, so their field names are a contract."""

from typing import Literal

from msgspec import Struct

from trialtop.analysis.holds import Hold, Streak
from trialtop.core.launch import Guards
from trialtop.core.record import LaunchRecord, Replaced, Stored
from trialtop.core.settings import Scoring


class ProcessId(Struct, frozen=True):
    """A PID alone may have been given to another process since."""

    pid: int
    start_ticks: int
    boot: str


class Member(Struct, frozen=True):
    """One job of a launch."""

    path: str
    cwd: str
    record: LaunchRecord
    docker: bool = True  # its trials run in this machine's Docker
    copy_env: tuple[tuple[str, str], ...] = ()
    unset_env: tuple[str, ...] = ()
    # Harbor saves none of these, and a resume needs them again.
    variables: tuple[str, ...] = ()  # names only
    env_defaults: tuple[str, ...] = ()  # files, which the environment outranks
    env_files: tuple[str, ...] = ()  # and files that outrank it
    plugin_args: tuple[str, ...] = ()


class Begin(Struct, frozen=True):
    """How one job begins. Arguments can hold a secret, so this reaches the supervisor through a pipe."""

    how: Literal["run", "resume"]
    args: tuple[str, ...] = ()
    replace: tuple[Replaced, ...] = ()  # the trials that a resume moves into its archive


class Spec(Stored, frozen=True):
    """spec.json, written once."""

    harbor: str
    members: tuple[Member, ...]
    cwd: str  # the user's own, where the --on-event command runs
    scoring: Scoring
    spent_before: float = 0.0  # what earlier launches of these jobs had counted
    started: float = 0.0
    supervisor: tuple[str, ...] = ()  # the command with which the gate starts another


class Control(Stored, frozen=True):
    """control.json: what the user has asked for."""

    guards: Guards
    paused: bool = False
    went_on: float = 0.0
    limit: int | None = None
    stop: tuple[str, ...] = ()  # names of trials
    consent: bool | None = None
    cancelled_at: float | None = None
    cancel_reason: str = ""


class RunStatus(Struct):
    """How one job of a launch stands."""

    harbor: ProcessId | None = None
    concurrency: int | None = None  # Harbor's own, which no limit can pass
    began: bool = False  # Harbor has accepted the job, so a resume is no longer undone
    archive: str | None = None  # of the resume under way
    asking: tuple[str, ...] = ()
    seen: float = 0.0  # the latest `GateReport.asked_at` that the guards have answered
    hold: Hold | None = None
    limit: int | None = None  # lowered for a retry
    not_before: float = 0.0  # a retry's trials wait until then
    retries: int = 0
    streak: Streak = Streak()
    counted_until: float = 0.0  # trials that ended by then are in `streak`
    ended: float | None = None
    cancelled: bool = False
    failure: str = ""


class Status(Stored, frozen=True):
    """status.json, written by the supervisor."""

    supervisor: ProcessId | None
    runs: tuple[RunStatus, ...]
    spent: float | None = None
    spent_from_key: bool = False
    key_offset: float | None = None  # the key's usage, less this, is what the launch has spent
    disk_floor: int | None = None
    images_before: frozenset[str] | None = None
    announced: str = ""  # the kind of hold that --on-event was last told of


class GateReport(Stored, frozen=True):
    """gate-N.json, written by the gate."""

    pid: int
    concurrency: int
    sweep_tasks: int | None = None  # for a sample: how many tasks there are without its limit
    asked_at: float = 0.0  # when a trial last came to the gate
    finished: bool = False


class Interrupt(Stored, frozen=True):
    """The one SIGINT that a job's Harbor was sent."""

    harbor: ProcessId
    at: float
