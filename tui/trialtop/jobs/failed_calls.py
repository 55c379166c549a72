"""Finds the failed model call that ended an agent, if one did. Harbor's exception type alone cannot say."""

import re

from trialtop.agents import PROFILES, speaks_like
from trialtop.agents.follow import Follower
from trialtop.agents.logs import plain_log
from trialtop.agents.plain import Plain
from trialtop.agents.transcript import Document, Transcript, Wanted
from trialtop.analysis.facts import Evidence, Place, Retries
from trialtop.core.files import names_in, read_text
from trialtop.core.trial import Trial
from trialtop.harbor.exceptions import TAIL, exception_text, exit_status, last_lines
from trialtop.harbor.schema import ExceptionInfo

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
_LIVE_LOGS = [each.live_log for each in PROFILES if each.live_log and each.live_log.format is not Plain]


def failed_call(
    folder: str, agent_dir: str, error: ExceptionInfo | None, trial: Trial, log: Transcript
) -> Evidence | None:
    if log.error:
        return _call(log.error, log.file)
    names = names_in(f"{folder}/{agent_dir}")
    native = next((each for each in _LIVE_LOGS if each.file in names), None)
    has_events = native and not isinstance(native.format, Document)
    own = log
    if native and not log.file.endswith(native.file) and (error or has_events):
        own = Follower(f"{folder}/{agent_dir}", native.file, native.format, Wanted(0), window=TAIL * 8).read(names)
        if own.error:
            return _call(own.error, f"{agent_dir}/{native.file}")
    if not error or error.exception_type == "AgentTimeoutError":
        return None
    if not exit_status(error) and error.exception_type not in _GUESSED_TYPES:
        return _raised_by_client(error)
    if native and (own.turns or own.from_end) and (has_events or own.claimed_done):
        return None  # its events would have named a failed call
    return _printed_at_exit(error, trial)


def _raised_by_client(error: ExceptionInfo) -> Evidence | None:
    """For an agent in Harbor's own process. A terminal's error quotes whatever the model typed."""
    text, last_frames = exception_text(error, Place.AGENT), error.exception_traceback[-1500:]
    worded = _API_WORDS.search(text) and "tmux_session" not in last_frames
    from_client = worded or "/litellm/" in last_frames or _API_TYPES.fullmatch(error.exception_type)
    return _call(text) if from_client else None


def _printed_at_exit(error: ExceptionInfo, trial: Trial) -> Evidence | None:
    """For an installed agent whose log does not say."""
    text = exception_text(error, Place.AGENT)
    output = text.partition("\n")[2] or text
    if found := _API_WORDS.search(output):
        return _call(f"{output[output.rfind('\n', 0, found.start()) + 1 :]}\n{error.exception_type}")
    if error.exception_type not in _GUESSED_TYPES:
        # An agent that was killed did not end on a call, and these words of Harbor's are git's and the disk's.
        mistyped = exit_status(error) in ("137", "143") or re.search("could not read Username|Disk quota", output)
        return _call(text) if _API_TYPES.fullmatch(error.exception_type) and not mistyped else None
    last_words = last_lines(output, 2)
    died_of_it = (
        exit_status(error) in (None, "1") and _REFUSED.search(last_words) and not _OTHER_HOSTS.search(last_words)
    )
    return _call(text) if died_of_it or (trial.steps == 0 and not trial.usage.output) else None


def _call(text: str, file: str = "result.json") -> Evidence:
    return Evidence(file, Place.MODEL_CALL, text)


def read_retries(folder: str, agent_dir: str, agent: str) -> tuple[Retries, ...]:
    printed = plain_log(f"{folder}/{agent_dir}", names_in(f"{folder}/{agent_dir}"))
    found = []
    for profile in speaks_like(agent):
        if profile.retries and (profile.in_harbor or printed):
            file, size = ("trial.log", TAIL * 8) if profile.in_harbor else (f"{agent_dir}/{printed}", TAIL // 2)
            found.append(profile.retries(read_text(f"{folder}/{file}", size, end=True), file))
    return tuple(filter(None, found))
