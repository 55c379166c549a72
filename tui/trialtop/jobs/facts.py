"""Gathers the facts that the rules judge, each text from the one place where it means something."""

import re
from functools import cache

from trialtop.agents import profile_of, speaks_like
from trialtop.agents.logs import TrialLog
from trialtop.agents.transcript import EMPTY, Transcript, Wanted
from trialtop.analysis.facts import Evidence, Facts, FailedCalls, Place, Replies, Silence
from trialtop.analysis.runners import reason, telling_end
from trialtop.core.files import moment
from trialtop.core.record import Call, Mark
from trialtop.core.regex import regex
from trialtop.core.trial import TimeSpent, Trial
from trialtop.core.usage import amount
from trialtop.harbor.exceptions import (
    TAIL,
    exception_text,
    exit_status,
    last_lines,
    place_of,
    pod_unreached,
    ran_in_pod,
)
from trialtop.harbor.schema import StepResult, TrialResult
from trialtop.jobs.agent_files import AgentFiles
from trialtop.jobs.failed_calls import failed_call, read_retries
from trialtop.jobs.inside import text_inside
from trialtop.jobs.record import FILE_OF
from trialtop.jobs.timeline import Timeline
from trialtop.jobs.turns import replies_in, silence_of, time_spent
from trialtop.jobs.verifier import VerifierFiles, step_prefix

_INCIDENTS = {
    "stopped": "a person stopped this trial",
    "trial-cost": "it had spent as much as --max-trial-cost allows",
    "cut-off": "a guard cut its agent off",
    "task-oom": "killed at the task's own memory limit",
    "host-oom": "killed when the machine ran out of memory",
    "disk-full": "the disk was full during this trial",
    "evicted": "the cluster evicted its pod",
    "node-lost": "its pod's node stopped answering",
    "unschedulable": "no node had room for its pod",
    "pull-failed": "its pod's image could not be pulled",
}
_TEST_RESULT = regex(
    r"\b\d+ (?:passed|failed|passing|failing)\b|^Ran [1-9]|^(?:not )?ok \d|^FAILED |Tests run: [1-9]", re.MULTILINE
)
ALL_STEPS = 10_000
_EMPTY_REPLY = 20  # output tokens, at most, of a model that said nothing
_LONG_LOG = 60  # lines, which are more than an agent prints as it fails to start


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
    agent = AgentFiles(folder, prefix, trial.arm.agent)
    place = place_of(error, part, result) if error else None
    timed_out = error is not None and error.exception_type == "AgentTimeoutError"
    span = part.agent_execution
    start, end = (moment(span.started_at) or 0, moment(span.finished_at) or 0) if span else (0, 0)

    output_tokens = _output_tokens(part, trial)
    calls_model = trial.agent_started and not profile_of(trial.arm.agent).free
    # Nearly every miss has paid for its replies, and only the others are worth reading step by step.
    doubtful = output_tokens <= _EMPTY_REPLY or (trial.steps == 1 and log.turns)
    has_steps = timed_out and not prefix and log.total == len(log.steps)
    if calls_model and not has_steps and (doubtful or (timed_out and prefix)):
        log = TrialLog(f"{folder}/{prefix}", trial.arm.agent, Wanted(ALL_STEPS)).read([])
    elif prefix:
        log = EMPTY
    replies = Replies.SOME if calls_model else Replies.NOT_ASKED
    if calls_model and doubtful:
        replies = _replies(log, agent, part, trial, output_tokens)

    texts = _verifier_texts(verifier, trial)
    if trial.arm.agent == "oracle" and trial.agent_started:
        printed = text_inside(folder, file := f"{prefix}agent/oracle.txt", TAIL, end=True)
        texts[Place.SOLUTION] = Evidence(file, Place.SOLUTION, "\n".join(printed.splitlines()[-10:]))
    if error and place:
        texts[place] = Evidence("result.json", place, exception_text(error, place))
    if ran_in_pod(result.config) and (said := pod_unreached(text_inside(folder, "trial.log", TAIL * 8, end=True))):
        texts[Place.POD] = Evidence("trial.log", Place.POD, said)
    status = exit_status(error) or agent.exit_status
    out_of_steps = calls_model and agent.ran_out_of_steps(error)
    ended_on = part.exception_info if place is Place.AGENT else None
    if place in (None, Place.AGENT, Place.VERIFIER) and not out_of_steps and trial.agent_started:
        texts |= {each.place: each for each in failed_call(agent, ended_on, replies, log, status)}

    silence, spent = None, TimeSpent(max(0, end - start)) if timed_out else None
    retries = read_retries(agent) if timed_out and calls_model else ()
    if timed_out and calls_model:
        silence, spent = _where_time_went(log, agent, part, start, end, bool(trial.claimed_done))
    if any(each.at_end for each in retries):
        texts.pop(Place.MODEL_CALL, None)  # it was still trying, so the time that this took decides
    unexplained = timed_out and Place.MODEL_CALL not in texts
    output = verifier.output[-TAIL:]
    last_words = (
        ""
        if verifier.checks.failures
        else reason(output).partition("\n")[0] or "".join(telling_end(output)[-1:]).strip()
    )
    return Facts(
        trial=trial,
        texts=texts,
        error_words=_error_words(trial.arm.agent),
        incidents={mark.kind: _incident(mark) for mark in timeline.incidents},
        reward_keys=tuple(result.rewards),
        checks=verifier.checks,
        verifier_output=output,
        last_words=Evidence(verifier.file, Place.VERDICT, last_words),
        silent_verifier=part.verifier is not None and verifier.printed_nothing,
        exit_status=status,
        agent_seconds=end - start if 0 < start < end else None,
        agent_ended=end or trial.finished,
        replies=replies,
        out_of_steps=out_of_steps,
        silence=silence,
        time_spent=spent,
        retries=retries if unexplained else (),
        failed_calls=FailedCalls(FILE_OF[Call], timeline.failing, timeline.failed_status) if unexplained else None,
    )


@cache
def _error_words(agent: str) -> tuple[tuple[str, str], ...]:
    return tuple(words for profile in speaks_like(agent) for words in profile.error_words)


def _output_tokens(part: StepResult, trial: Trial) -> float:
    if part.step_name:
        return (part.agent_result and amount(part.agent_result.n_output_tokens)) or 0
    return trial.usage.output or 0


def _replies(log: Transcript, agent: AgentFiles, part: StepResult, trial: Trial, output_tokens: float) -> Replies:
    account = part.agent_result
    cost = (account and account.cost_usd) if part.step_name else trial.usage.cost
    paid_for = bool(output_tokens or cost or log.usage.output or log.usage.cost)
    replies = replies_in(log, trial.arm.agent, paid_for)
    if replies in (Replies.SOME, Replies.EMPTY):
        return replies
    counted = log.turns is None and not part.step_name and (trial.steps or 0) > 1
    if counted or agent.announced_replies:
        return Replies.SOME
    if replies is Replies.UNKNOWN and agent.printed_only_failures:
        return Replies.NONE
    # A log in a form that is not known has no steps either.
    unread = not log.error and agent.last_lines.count("\n") >= _LONG_LOG and not agent.printed_only_failures
    return Replies.UNKNOWN if unread else replies


def _where_time_went(
    log: Transcript, agent: AgentFiles, part: StepResult, start: float, end: float, done: bool
) -> tuple[Silence, TimeSpent]:
    """Terminus and mini-swe-agent log a step only when its commands have ended, but count its reply at once."""
    listed = part.agent_result.facts.get("api_request_times_msec") if part.agent_result else None
    requests = [(amount(each) or 0) / 1000 for each in listed] if isinstance(listed, list) else []
    logged = sum(step.usage.output or 0 for step in log.steps)
    reported = (part.agent_result and part.agent_result.n_output_tokens) or 0
    unlogged = max(len(requests), agent.announced_replies) > (log.turns or 0) or (not log.turns and reported > logged)
    silence = silence_of(agent.step_dir, log, start, end, unlogged or done)
    return silence, time_spent(log.steps, max(0, end - start), silence, sum(requests))


def _verifier_texts(verifier: VerifierFiles, trial: Trial) -> dict[Place, Evidence]:
    output = verifier.output
    if trial.reward or verifier.checks.total or not output.strip() or _TEST_RESULT.search(output[-TAIL:]):
        return {}
    # A script that went on after a complaint may well have tested something, so only its last words count.
    uncollected = "error" in output[-300:] and "during collection" in output
    return {
        Place.VERIFIER_OUTPUT: Evidence(verifier.file, Place.VERIFIER_OUTPUT, output),
        Place.NO_TESTS: Evidence(
            verifier.file, Place.NO_TESTS, output[-TAIL:] if uncollected else last_lines(output, 6)
        ),
    }


def _incident(mark: Mark) -> Evidence:
    return Evidence(FILE_OF[Mark], Place.SUPERVISOR, f"{mark.kind}: {mark.detail.strip() or _INCIDENTS[mark.kind]}")
