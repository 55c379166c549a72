"""What the trial screen shows beside the steps."""

from itertools import pairwise, takewhile
from pathlib import Path

from trialtop.agents import PROFILES
from trialtop.agents.logs import TrialLog, step_folders
from trialtop.agents.transcript import Wanted, clip
from trialtop.core.files import json_or_none, moment, read_text
from trialtop.core.record import LaunchRecord, Mark
from trialtop.core.text import safe, safe_line
from trialtop.core.trial import Phase, TrialDetail
from trialtop.harbor.schema import TrialConfig, TrialResult
from trialtop.harbor.tasks import task_folder
from trialtop.jobs.record import FILE_OF, RecordTail
from trialtop.jobs.verifier import read_checks

TAIL = 100_000


def read_detail(trial_dir: Path) -> TrialDetail:
    folder = str(trial_dir)
    result = json_or_none(f"{folder}/result.json", TrialResult)
    verifiers = [f"{prefix}verifier" for prefix in (*step_folders(folder), "")]
    outputs = {
        name: text for name in verifiers if (text := read_text(f"{folder}/{name}/test-stdout.txt", TAIL, end=True))
    }
    return TrialDetail(
        safe(_instruction(trial_dir, result)).strip(),
        tuple((safe_line(test.name), safe(clip(test.message)).strip()) for test in read_checks(folder).failures),
        safe("\n".join(text if name == "verifier" else f"── {name}\n{text}" for name, text in outputs.items())),
        safe(_exception(folder, result)),
        safe(read_text(f"{folder}/trial.log", TAIL, end=True)),
        tuple((_phases(result) if result else _marked_phases(trial_dir)).items()),
        tuple((safe_line(key), value) for key, value in result.rewards.items()) if result else (),
    )


def _instruction(trial_dir: Path, result: TrialResult | None) -> str:
    """What the agent was really sent, else the task's file as it is today."""
    log = TrialLog(str(trial_dir), "", Wanted(10_000)).read()
    if prompts := [
        step.message for step in takewhile(lambda step: step.source != "agent", log.steps) if step.source == "user"
    ]:
        for before, after in filter(None, (profile.around_instruction for profile in PROFILES)):
            if before in prompts[-1]:
                return prompts[-1].partition(before)[2].partition(after)[0]
        return prompts[-1]
    config = result.config if result else json_or_none(f"{trial_dir}/config.json", TrialConfig)
    record = json_or_none(f"{trial_dir.parent}/{FILE_OF[LaunchRecord]}", LaunchRecord)
    task = task_folder(config.task, str(trial_dir), record.cwd if record else "") if config else None
    return read_text(f"{task}/instruction.md", TAIL) if task else ""


def _exception(folder: str, result: TrialResult | None) -> str:
    failed = result.failed_part if result else None
    if not failed or not (error := failed.exception_info):
        return read_text(f"{folder}/exception.txt", TAIL, end=True)
    return f"{error.exception_type}: {clip(error.exception_message)}\n\n{clip(error.exception_traceback)}"


def _phases(result: TrialResult) -> dict[Phase, float]:
    spans = [(Phase.ENVIRONMENT, result.environment_setup), (Phase.AGENT_SETUP, result.agent_setup)]
    for part in result.parts:
        spans += [(Phase.AGENT, part.agent_execution), (Phase.VERIFIER, part.verifier)]
    seconds: dict[Phase, float] = {}
    for phase, span in spans:
        if span and (start := moment(span.started_at)) and (end := moment(span.finished_at or result.finished_at)):
            seconds[phase] = seconds.get(phase, 0) + max(0, end - start)
    return seconds


def _marked_phases(trial_dir: Path) -> dict[Phase, float]:
    """The phases that an unfinished trial is known to have completed."""
    marks = [mark for mark in RecordTail(trial_dir.parent, Mark) if mark.trial == trial_dir.name and mark.phase]
    seconds: dict[Phase, float] = {}
    for mark, following in pairwise(marks):
        if mark.phase:
            seconds[mark.phase] = seconds.get(mark.phase, 0) + max(0, following.at - mark.at)
    return seconds
