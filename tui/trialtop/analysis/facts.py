"""What a trial's files show, as data. jobs/ gathers it, and the rules judge it."""

from collections.abc import Mapping
from enum import IntEnum, auto

from msgspec import Struct

from trialtop.core.trial import Trial
from trialtop.core.verifier import Checks


class Place(IntEnum):
    """Where in a trial something was said or seen. The same words mean different things in each."""

    SUPERVISOR = auto()  # what trialtop saw happen to the trial
    MODEL_CALL = auto()  # the failure of a model call that the agent ended on
    ENVIRONMENT = auto()  # an exception while the sandbox was pulled, built or started
    SETUP = auto()  # one while the agent was installed
    AGENT = auto()  # one while it ran, without the output of its commands
    VERIFIER = auto()  # one while the tests ran
    MACHINE = auto()  # one that a cloud sandbox or the operating system raised under the agent or the tests
    NO_TESTS = auto()  # the end of the verifier's output, where it shows no test's result
    VERDICT = auto()  # the reward, and what the tests said of it


class Evidence(Struct, frozen=True, gc=False):
    file: str  # relative to the trial's folder, or one of trialtop's own at the top of the job
    place: Place
    text: str  # not yet safe to show
    why: str = ""  # the same in fewer words


class Retries(Struct, frozen=True, gc=False):
    """An agent's own record of the model calls that it tried again."""

    last: Evidence
    rounds: int
    at_end: bool = True  # no reply came after the last
    seconds: float = 0  # lost to them, where that is known


class FailedCalls(Struct, frozen=True, gc=False):
    """The calls that a trial's ledger ends in."""

    file: str
    count: int
    status: int  # of the last


class Facts(Struct, frozen=True, kw_only=True):
    """Of a trial that ended without a pass. Of a multi-step task, they are those of the step that went wrong."""

    trial: Trial  # its reward, steps, usage, exception and claim
    texts: Mapping[Place, Evidence]  # what others wrote, which alone is searched for words
    error_words: tuple[tuple[str, str], ...]  # a kind, and a pattern for how this agent words it
    incidents: Mapping[str, Evidence]  # by the kind of the supervisor's mark
    reward_keys: tuple[str, ...]
    checks: Checks
    last_words: Evidence  # of the verifier
    exit_status: str | None  # of an installed agent that failed; "?" where Harbor does not give it
    agent_seconds: float
    # Only of a timeout that no failed call is known to have ended.
    retries: tuple[Retries, ...] = ()
    failed_calls: FailedCalls | None = None
