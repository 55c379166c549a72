"""One step of an agent, the same whichever agent wrote it."""

from typing import Literal

from msgspec import Struct

from trialtop.core.usage import NO_USAGE, Usage


class Step(Struct, frozen=True, gc=False):
    # Counts the agent's own steps from 1; None for a prompt or a note, and where a huge log was opened at its end.
    number: int | None
    source: Literal["agent", "user", "system", "log"] = "agent"
    at: float | None = None
    reasoning: str = ""
    message: str = ""
    commands: tuple[str, ...] = ()
    output: str = ""
    usage: Usage = NO_USAGE
    claims_done: bool = False
    part: str = ""  # the subagent, or the step of a multi-step task, that this belongs to


class Steps(Struct, frozen=True):
    """The newest steps of a trial."""

    steps: tuple[Step, ...] = ()
    skipped: int = 0  # how many came before steps[0], so that `skipped + index` identifies a step as the log grows
    note: str = ""  # why there are no steps, or why some are missing
    log: str = ""  # the kind of log that they come from; when it changes, the steps are counted afresh
