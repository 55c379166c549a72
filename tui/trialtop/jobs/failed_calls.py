"""Finds the failed model call that ended an agent, if one did. Harbor's exception type alone cannot say."""

import re

from trialtop.agents import PROFILES
from trialtop.agents.follow import Follower
from trialtop.agents.logs import plain_log
from trialtop.agents.plain import Plain
from trialtop.agents.transcript import Transcript, Wanted
from trialtop.analysis.causes import Clue, Place
from trialtop.core.files import moment, names_in, read_text
from trialtop.core.record import Call
from trialtop.core.trial import Trial
from trialtop.harbor.exceptions import TAIL, exception_text, exit_status, last_lines
from trialtop.harbor.schema import ExceptionInfo, StepResult
from trialtop.jobs.record import FILE_OF
from trialtop.jobs.timeline import Timeline

RETRY_ROUND = 12.0  # seconds that terminus-2 spends on the three tries behind one line of its log

_API_TYPES = re.compile(
    r"(?:API\w*|RateLimit|InternalServer|ServiceUnavailable|BadGateway|BadRequest|Unsupported\w*Param\w*|Authentication"
    r"|PermissionDenied|NotFound|UnprocessableEntity|BudgetExceeded|OpenRouter\w*|AgentAuthentication|ModelNotFound"
    r"|Api(?!RateLimit)\w*)Error|Timeout"
)
# Harbor guesses these from words anywhere in an agent's output, the task's own included.
_GUESSED_TYPES = ("ApiRateLimitError", "UnknownApiError", "NetworkConnectionError")
_API_WORDS = re.compile(
    r"litellm\.\w+|openrouter(?:exception|\.ai)|\b(?:model|llm|api) (?:call|request)s? failed|chat/completions"
    r"|\b(?:openai|anthropic)\.\w+Error|API ?Error\b|Error code: \d{3}|free-models-per-|rate-limited upstream"
    r"|insufficient credits|your data policy|Unknown model|\w+_API_KEY\b|No API key",
    re.IGNORECASE,
)
_REFUSED = re.compile(r"\b429\b|rate.?limit.(?:exceeded|reached|error)|too many requests", re.IGNORECASE)
_OTHER_HOSTS = re.compile(
    r"docker|registry|toomanyrequests|pypi|\bpip\b|npm|hugging|github|curl|wget|assert|test", re.I
)
_RETRYING = re.compile(
    r"Retrying \S+ in [\d.]+ seconds as it raised(?:(?!Retrying)[\s\S]){0,400}|Attempt \d+ failed with status .*"
)


def failed_call(
    folder: str, prefix: str, part: StepResult, trial: Trial, log: Transcript, timeline: Timeline
) -> Clue | None:
    error = part.exception_info
    if log.error:
        return Clue(log.error, log.file)
    agent_dir = f"{folder}{prefix}agent"
    names = names_in(agent_dir)
    live_logs = (profile.live_log for profile in PROFILES if profile.live_log)
    native = next((each for each in live_logs if each.file in names and each.format is not Plain), None)
    own = log
    if native and not log.file.endswith(native.file) and (error or native.file.endswith(".txt")):
        own = Follower(agent_dir, native.file, native.format, Wanted(0), window=TAIL * 8).read(names)
        if own.error:
            return Clue(own.error, f"{prefix}agent/{native.file}")
    if not error:
        return None
    if error.exception_type == "AgentTimeoutError":
        return _spent_retrying(folder, f"{prefix}agent", names, part, timeline, replied=trial.steps != 0)
    if not exit_status(error) and error.exception_type not in _GUESSED_TYPES:
        return _raised_by_client(error)
    if native and (own.turns or own.from_end) and (native.file.endswith(".txt") or own.claimed_done):
        return None  # its events would have named a failed call
    return _printed_at_exit(error, trial)


def _raised_by_client(error: ExceptionInfo) -> Clue | None:
    """For an agent in Harbor's own process. A terminal's error quotes whatever the model typed."""
    text, last_frames = exception_text(error, Place.AGENT), error.exception_traceback[-1500:]
    worded = _API_WORDS.search(text) and "tmux_session" not in last_frames
    from_client = worded or "/litellm/" in last_frames or _API_TYPES.fullmatch(error.exception_type)
    return Clue(text, "result.json") if from_client else None


def _printed_at_exit(error: ExceptionInfo, trial: Trial) -> Clue | None:
    """For an installed agent whose log does not say."""
    text = exception_text(error, Place.AGENT)
    output = text.partition("\n")[2] or text
    if found := _API_WORDS.search(output):
        return Clue(f"{output[output.rfind('\n', 0, found.start()) + 1 :]}\n{error.exception_type}", "result.json")
    if error.exception_type not in _GUESSED_TYPES:
        # An agent that was killed did not end on a call, and these words of Harbor's are git's and the disk's.
        mistyped = exit_status(error) in ("137", "143") or re.search("could not read Username|Disk quota", output)
        return Clue(text, "result.json") if _API_TYPES.fullmatch(error.exception_type) and not mistyped else None
    last_words = last_lines(output, 2)
    died_of_it = (
        exit_status(error) in (None, "1") and _REFUSED.search(last_words) and not _OTHER_HOSTS.search(last_words)
    )
    return Clue(text, "result.json") if died_of_it or (trial.steps == 0 and not trial.usage.output) else None


def _spent_retrying(
    folder: str, agent_dir: str, names: list[str], part: StepResult, timeline: Timeline, *, replied: bool
) -> Clue | None:
    """A timeout is the provider's if the agent ended up retrying, or lost half of its time to retries."""
    span = part.agent_execution
    seconds = (moment(span.finished_at) or 0) - (moment(span.started_at) or 0) if span else 0
    harbor_log = read_text(f"{folder}trial.log", TAIL * 8, end=True)
    before, mark, after = harbor_log.rpartition("Unknown Error in LLM interaction: ")
    if mark:
        rounds = before.count(mark) + 1
        # The trajectory is written once more when the agent is stopped.
        at_end = after.count("Trajectory dumped") <= 1 and not re.search(r"Sending keys: .*\\n['\"]", after)
        share = rounds * RETRY_ROUND / max(seconds, 1)
        if not replied or (at_end and (rounds > 1 or share >= 0.1)) or (rounds > 2 and share >= 0.5):
            return Clue(after.partition("\n")[0], "trial.log")
    if timeline.failing > 1 and (not replied or timeline.failing > 3 or seconds < RETRY_ROUND * 10):
        return Clue(f"the last {timeline.failing} model calls failed with HTTP {timeline.failed_status}", FILE_OF[Call])
    if name := plain_log(f"{folder}{agent_dir}", names):
        # mini-swe-agent announces each step, so what follows the last announcement is newer than any reply.
        end = read_text(f"{folder}{agent_dir}/{name}", TAIL // 2, end=True).rpartition("mini-swe-agent (step")[2]
        if len(retries := _RETRYING.findall(end)) > 1:
            return Clue(" ".join(retries[-1].split()), f"{agent_dir}/{name}")
    return None
