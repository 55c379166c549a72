"""Gathers what the rules of `model/causes.py` look at, each text from the one place where it means something."""

import re

from trialtop.agents.transcript import Transcript
from trialtop.analysis.causes import Clue, Place
from trialtop.core.files import read_text
from trialtop.core.record import Mark
from trialtop.core.text import safe
from trialtop.core.trial import Trial
from trialtop.harbor.exceptions import TAIL, exception_text, exit_status, last_lines, place_of
from trialtop.harbor.schema import ExceptionInfo, TrialResult
from trialtop.jobs.failed_calls import failed_call
from trialtop.jobs.record import FILE_OF
from trialtop.jobs.timeline import Timeline

_TEST_RESULT = re.compile(
    r"\b\d+ (?:passed|failed|passing|failing)\b|^Ran [1-9]|^(?:not )?ok \d|^FAILED ", re.MULTILINE
)
# The line that says most about a miss, the best first: pytest's, Go's, unittest's and TAP's, then pytest's reason.
_FAILURES = (re.compile(r"\n((?:FAILED |--- FAIL: |FAIL: |not ok ).*)"), re.compile(r"\nE {3}(\S.*)"))


def gather_clues(
    folder: str, result: TrialResult, trial: Trial, log: Transcript, timeline: Timeline
) -> dict[Place, Clue]:
    failed = result.failed_part
    error = failed.exception_info if failed else None
    # Of a multi-step task, the step that went wrong.
    part = failed or next((part for part in result.parts if min(part.rewards.values(), default=0) < 1), result)
    prefix = f"steps/{part.step_name.replace('/', '')}/" if part.step_name else ""
    file = f"{prefix}verifier/test-stdout.txt"
    output = read_text(f"{folder}/{file}", TAIL, end=True)
    tests = Clue(safe(output) if "\x1b" in output else output, file)  # colour codes would hide words from the rules

    clues = {Place.VERDICT: _verdict(trial, result, error, tests)}
    if timeline.incidents:
        clues[Place.SUPERVISOR] = Clue(timeline.incidents, FILE_OF[Mark])
    if not trial.reward and tests.text and not _has_test_result(tests.text):
        clues[Place.NO_TESTS] = Clue(_before_any_test(tests.text), tests.file)
    place = place_of(error, part, result) if error else None
    if error and place:
        clues[place] = Clue(exception_text(error, place), "result.json")
    if place in (None, Place.AGENT) and (call := failed_call(f"{folder}/", prefix, part, trial, log, timeline)):
        clues[Place.MODEL_CALL] = call
    return clues


def _has_test_result(output: str) -> bool:
    return bool(_TEST_RESULT.search(output[-300:]) or _TEST_RESULT.search(output))


def _before_any_test(output: str) -> str:
    """A script that went on after a complaint may well have tested something, so only its last words count."""
    return output if "error" in output[-300:] and "during collection" in output else last_lines(output, 6)


def _verdict(trial: Trial, result: TrialResult, error: ExceptionInfo | None, tests: Clue) -> Clue:
    if trial.reward is None:
        keys = ", ".join(result.rewards)
        return Clue(f"no reward of that name among {keys}" if keys else "no reward was recorded", "result.json")
    status = exit_status(error)
    # An agent that never took a step crashed by itself.
    if status and status not in ("126", "127") and (trial.steps != 0 or trial.usage.output):
        return Clue(f"the agent exited with status {status}, and the reward is {trial.reward:g}", "result.json")
    failure = next(filter(None, (pattern.search(f"\n{tests.text}") for pattern in _FAILURES)), None)
    line = failure[1] if failure else last_lines(tests.text, 1)
    reward = f"the reward is {trial.reward:g}: {line}" if line else f"the reward is {trial.reward:g}"
    if trial.claimed_done:
        reward = f"the agent said it was done, but {reward}"
    elif trial.arm.step_budget and (trial.steps or 0) >= trial.arm.step_budget:
        reward = f"the agent used all {trial.arm.step_budget} steps, and {reward}"
    return Clue(reward, tests.file if line else "result.json")
