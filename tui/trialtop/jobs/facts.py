"""Gathers the facts that the rules judge, each text from the one place where it means something."""

import re

from trialtop.agents import speaks_like
from trialtop.agents.transcript import Transcript
from trialtop.analysis.facts import Evidence, Facts, FailedCalls, Place
from trialtop.analysis.runners import reason
from trialtop.core.files import moment
from trialtop.core.record import Call, Mark
from trialtop.core.trial import Trial
from trialtop.harbor.exceptions import TAIL, exception_text, exit_status, last_lines, place_of
from trialtop.harbor.schema import TrialResult
from trialtop.jobs.failed_calls import failed_call, read_retries
from trialtop.jobs.record import FILE_OF
from trialtop.jobs.timeline import Timeline
from trialtop.jobs.verifier import VerifierFiles, step_prefix

_INCIDENTS = {
    "stopped": "a person stopped this trial",
    "task-oom": "killed at the task's own memory limit",
    "host-oom": "killed when the machine ran out of memory",
    "disk-full": "the disk was full during this trial",
}
_TEST_RESULT = re.compile(
    r"\b\d+ (?:passed|failed|passing|failing)\b|^Ran [1-9]|^(?:not )?ok \d|^FAILED ", re.MULTILINE
)


def gather_facts(
    folder: str,
    result: TrialResult,
    trial: Trial,
    log: Transcript,
    timeline: Timeline,
    verifiers: dict[str, VerifierFiles],
) -> Facts:
    failed = result.failed_part
    error = failed.exception_info if failed else None
    # Of a multi-step task, the step that went wrong.
    part = failed or next((part for part in result.parts if min(part.rewards.values(), default=0) < 1), result)
    prefix = step_prefix(part.step_name)
    verifier = verifiers.get(part.step_name) or VerifierFiles(folder, prefix)
    file, output = verifier.file, verifier.output[-TAIL:]

    texts = {}
    if not trial.reward and output and not _has_test_result(output):
        texts[Place.NO_TESTS] = Evidence(file, Place.NO_TESTS, _before_any_test(output))
    place = place_of(error, part, result) if error else None
    if error and place:
        texts[place] = Evidence("result.json", place, exception_text(error, place))
    if place in (None, Place.AGENT) and (
        call := failed_call(folder, f"{prefix}agent", part.exception_info, trial, log)
    ):
        texts[Place.MODEL_CALL] = call
    timed_out = part.exception_info and part.exception_info.exception_type == "AgentTimeoutError"
    unexplained = timed_out and place is Place.AGENT and Place.MODEL_CALL not in texts
    span = part.agent_execution
    return Facts(
        trial=trial,
        texts=texts,
        error_words=tuple(words for profile in speaks_like(trial.arm.agent) for words in profile.error_words),
        incidents={mark.kind: _incident(mark) for mark in timeline.incidents},
        reward_keys=tuple(result.rewards),
        checks=verifier.checks,
        last_words=Evidence(file, Place.VERDICT, reason(output).partition("\n")[0] or last_lines(output, 1)),
        exit_status=exit_status(error),
        agent_seconds=(moment(span.finished_at) or 0) - (moment(span.started_at) or 0) if span else 0,
        retries=read_retries(folder, f"{prefix}agent", trial.arm.agent) if unexplained else (),
        failed_calls=FailedCalls(FILE_OF[Call], timeline.failing, timeline.failed_status) if unexplained else None,
    )


def _incident(mark: Mark) -> Evidence:
    return Evidence(FILE_OF[Mark], Place.SUPERVISOR, f"{mark.kind}: {mark.detail.strip() or _INCIDENTS[mark.kind]}")


def _has_test_result(output: str) -> bool:
    return bool(_TEST_RESULT.search(output[-300:]) or _TEST_RESULT.search(output))


def _before_any_test(output: str) -> str:
    """A script that went on after a complaint may well have tested something, so only its last words count."""
    return output if "error" in output[-300:] and "during collection" in output else last_lines(output, 6)
