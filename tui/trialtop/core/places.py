"""The places in a trial that a search looks in, and that a screen can open at."""

from typing import Literal, NamedTuple

from trialtop.core.job import Job
from trialtop.core.step import Step
from trialtop.core.trial import Trial

type StepPlace = Literal["messages", "commands", "output"]


class TrialAt(NamedTuple):
    """A trial to open, and where. With no place given, it opens at its evidence or its end."""

    job: Job
    trial: Trial
    step: int | None = None  # a `Step.number`; 0 is what comes before the first
    test: str | None = None  # a test's name, or "" for the verifier's output as a whole
    needle: str = ""  # plain text. Its first match from that step or test on is shown


def step_texts(step: Step) -> dict[StepPlace, str]:
    """All that the trial screen shows of a step. A log that has no steps counts as output."""
    said = "\n".join(filter(None, (step.reasoning, step.message)))
    if step.source == "log":
        return {"messages": "", "commands": "", "output": "\n".join(filter(None, (said, step.output)))}
    return {"messages": said, "commands": "\n".join(step.commands), "output": step.output}
