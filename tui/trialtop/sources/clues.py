"""Gathers what the rules of `model/causes.py` look at, each text from the one place where it means something."""

import re

from trialtop.model.causes import Clue, Place
from trialtop.model.record import Call, Mark
from trialtop.model.trial import Trial
from trialtop.sources.agents import LOGS
from trialtop.sources.agents.plain import Plain
from trialtop.sources.agents.transcript import Transcript, Wanted
from trialtop.sources.files import moment, names_in, read_text
from trialtop.sources.follow import Follower
from trialtop.sources.logs import plain_log
from trialtop.sources.notes import Notes
from trialtop.sources.record import FILE_OF
from trialtop.sources.schema import ExceptionInfo, StepResult, TrialResult

TAIL = 16_000
RETRY_ROUND = 12.0  # seconds that terminus-2 spends on the three tries behind one line of its log

_API_TYPES = re.compile(
    r"(?:API\w*|RateLimit|InternalServer|ServiceUnavailable|BadGateway|BadRequest|Unsupported\w*Param\w*|Authentication"
    r"|PermissionDenied|NotFound|UnprocessableEntity|BudgetExceeded|OpenRouter\w*|AgentAuthentication|ModelNotFound"
    r"|Api(?!RateLimit)\w+)Error|Timeout"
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
_ERROR_EVENT = re.compile(r'"type": ?"(?:error|turn\.failed|\w+_error)"|litellm\.\w+Error|"result":"API Error')
_RETRYING = re.compile(
    r"Retrying \S+ in [\d.]+ seconds as it raised(?:(?!Retrying)[\s\S]){0,400}|Attempt \d+ failed with status .*"
)
_TEST_RESULT = re.compile(
    r"\b\d+ (?:passed|failed|passing|failing)\b|^Ran [1-9]|^(?:not )?ok \d|^FAILED ", re.MULTILINE
)


def gather_clues(folder: str, result: TrialResult, trial: Trial, log: Transcript, notes: Notes) -> dict[Place, Clue]:
    failed = result.failed_part
    error = failed.exception_info if failed else None
    # Of a multi-step task, the step that went wrong.
    part = failed or next((part for part in result.parts if min(part.rewards.values(), default=0) < 1), result)
    prefix = f"steps/{part.step_name.replace('/', '')}/" if part.step_name else ""
    tests = Clue(
        read_text(f"{folder}/{prefix}verifier/test-stdout.txt", TAIL, end=True), f"{prefix}verifier/test-stdout.txt"
    )

    clues = {Place.VERDICT: _verdict(trial, result, error, tests)}
    if notes.incidents:
        clues[Place.SUPERVISOR] = Clue(notes.incidents, FILE_OF[Mark])
    if not trial.reward and tests.text and not _has_test_result(tests.text):
        clues[Place.NO_TESTS] = Clue(_before_any_test(tests.text), tests.file)
    place = _place_of(error, part, result) if error else None
    if error and place:
        clues[place] = Clue(_exception_text(error, place), "result.json")
    if place in (None, Place.AGENT) and (call := _failed_call(f"{folder}/", prefix, part, trial, log, notes)):
        clues[Place.MODEL_CALL] = call
    return clues


def _has_test_result(output: str) -> bool:
    return bool(_TEST_RESULT.search(output[-300:]) or _TEST_RESULT.search(output))


def _before_any_test(output: str) -> str:
    """A script that went on after a complaint may well have tested something, so only its last words count."""
    return output if "error" in output[-300:] and "during collection" in output else _last_lines(output, 6)


def _verdict(trial: Trial, result: TrialResult, error: ExceptionInfo | None, tests: Clue) -> Clue:
    if trial.reward is None:
        keys = ", ".join(result.rewards)
        return Clue(f"no reward of that name among {keys}" if keys else "no reward was recorded", "result.json")
    status = _exit_status(error)
    # An agent that never took a step crashed by itself.
    if status and status not in ("126", "127") and (trial.steps != 0 or trial.usage.output):
        return Clue(f"the agent exited with status {status}, and the reward is {trial.reward:g}", "result.json")
    start = tests.text.find("\nFAILED ")
    line = tests.text[start + 1 :].partition("\n")[0] if start >= 0 else _last_lines(tests.text, 1)
    reward = f"the reward is {trial.reward:g}: {line}" if line else f"the reward is {trial.reward:g}"
    if trial.claimed_done:
        reward = f"the agent said it was done, but {reward}"
    elif trial.arm.step_budget and (trial.steps or 0) >= trial.arm.step_budget:
        reward = f"the agent used all {trial.arm.step_budget} steps, and {reward}"
    return Clue(reward, tests.file if line else "result.json")


def _exit_status(error: ExceptionInfo | None) -> str | None:
    if not error:
        return None
    found = re.match(r"(?:Agent c|C)ommand failed \(exit (-?\d{1,4})\)", error.exception_message)
    return found[1] if found else "?" if error.exception_type == "NonZeroAgentExitCodeError" else None


def _place_of(error: ExceptionInfo, part: StepResult, result: TrialResult) -> Place:
    kind = error.exception_type
    if kind.startswith(("Verifier", "RewardFile", "AddTestsDir", "DownloadVerifierDir")):
        return Place.VERIFIER
    if kind.startswith("EnvironmentStart") or (
        not result.agent_started and "Docker compose" in error.exception_message
    ):
        return Place.ENVIRONMENT
    if kind == "AgentTimeoutError" or error.exception_message.startswith("litellm."):
        return Place.AGENT
    if kind == "AgentSetupTimeoutError" or not result.agent_started:
        return Place.SETUP if result.agent_setup or kind == "AgentSetupTimeoutError" else Place.ENVIRONMENT
    in_verifier = (
        part.verifier and not part.rewards and re.search(r"verifier\.py|_run_\w*verif", error.exception_traceback)
    )
    return Place.VERIFIER if in_verifier else Place.AGENT


def _exception_text(error: ExceptionInfo, place: Place) -> str:
    """Without the failed command, which holds the task's instruction, and without the agent's JSON events."""
    message = error.exception_message
    halves = re.split(r"\nstdout: |\. Stdout: ", message, maxsplit=1)
    if len(halves) == 1:
        return f"{error.exception_type}: {message[:TAIL]}".removesuffix(": ")
    heading = re.match(r"[^:.\n]*", message)
    output = re.sub(r"(?:\n|\. )[sS]tderr: (?:None\.?\s*$)?", "\n", halves[1][-TAIL:])
    if place is Place.AGENT and _exit_status(error):
        output = _last_lines("\n".join(line for line in output.splitlines() if not _is_event(line)), 5)
    return f"{error.exception_type}: {heading[0] if heading else ''}: {_last_lines(output, 1)[:300]}\n{output}"


def _is_event(line: str) -> bool:
    """A JSON event, or a piece of one, may quote anything that the task printed."""
    return any(sign in line for sign in ('"type":', "\\n", "truncated]")) and not _ERROR_EVENT.search(line)


def _failed_call(
    folder: str, prefix: str, part: StepResult, trial: Trial, log: Transcript, notes: Notes
) -> Clue | None:
    """The model call's failure that ended the agent, if one did."""
    error = part.exception_info
    if log.error:
        return Clue(log.error, log.file)
    agent_dir = f"{folder}{prefix}agent"
    names = names_in(agent_dir)
    native = next((each for each in LOGS if each.agent and each.file in names and each.format is not Plain), None)
    own = log
    if native and not log.file.endswith(native.file) and (error or native.file.endswith(".txt")):
        own = Follower(agent_dir, native.file, native.format, Wanted(0), window=TAIL * 8).read(names)
        if own.error:
            return Clue(own.error, f"{prefix}agent/{native.file}")
    if not error:
        return None
    if error.exception_type == "AgentTimeoutError":
        return _spent_retrying(folder, f"{prefix}agent", names, part, notes, replied=trial.steps != 0)

    text = _exception_text(error, Place.AGENT)
    if not _exit_status(error) and error.exception_type not in _GUESSED_TYPES:
        from_client = "/litellm/" in error.exception_traceback[-1500:] or _API_WORDS.search(text)
        return Clue(text, "result.json") if from_client or _API_TYPES.fullmatch(error.exception_type) else None
    if native and (own.turns or own.from_end) and (native.file.endswith(".txt") or own.claimed_done):
        return None  # its events would have named a failed call
    output = text.partition("\n")[2] or text
    if found := _API_WORDS.search(output):
        return Clue(f"{output[output.rfind('\n', 0, found.start()) + 1 :]}\n{error.exception_type}", "result.json")
    if error.exception_type not in _GUESSED_TYPES:
        return Clue(text, "result.json") if _API_TYPES.fullmatch(error.exception_type) else None
    last_words = _last_lines(output, 2)
    died_of_it = (
        _exit_status(error) in (None, "1") and _REFUSED.search(last_words) and not _OTHER_HOSTS.search(last_words)
    )
    return Clue(text, "result.json") if died_of_it or (trial.steps == 0 and not trial.usage.output) else None


def _spent_retrying(
    folder: str, agent_dir: str, names: list[str], part: StepResult, notes: Notes, *, replied: bool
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
    if notes.failing > 1 and (not replied or notes.failing > 3 or seconds < RETRY_ROUND * 10):
        return Clue(f"the last {notes.failing} model calls failed with HTTP {notes.failed_status}", FILE_OF[Call])
    if name := plain_log(f"{folder}{agent_dir}", names):
        # mini-swe-agent announces each step, so what follows the last announcement is newer than any reply.
        end = read_text(f"{folder}{agent_dir}/{name}", TAIL // 2, end=True).rpartition("mini-swe-agent (step")[2]
        if len(retries := _RETRYING.findall(end)) > 1:
            return Clue(" ".join(retries[-1].split()), f"{agent_dir}/{name}")
    return None


def _last_lines(text: str, lines: int) -> str:
    return "\n".join([line.strip() for line in text[-3000:].splitlines() if line.strip()][-lines:])
