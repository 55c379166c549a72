"""A trial that has a folder but no result: held, running or lost."""

import os
from collections.abc import Sequence
from itertools import takewhile

from msgspec.structs import replace

from trialtop.model.settings import Scoring
from trialtop.model.step import Step
from trialtop.model.trial import Arm, Phase, State, Trial
from trialtop.model.usage import NO_USAGE, Usage
from trialtop.sources.agents.transcript import Transcript, Wanted
from trialtop.sources.files import JsonFile, modified, names_in, read_text
from trialtop.sources.follow import LogSource
from trialtop.sources.logs import TrialLog
from trialtop.sources.notes import Notes
from trialtop.sources.schema import TaskConfig, TrialConfig
from trialtop.sources.tasks import phase_limits, task_folder
from trialtop.sources.text import safe_line, safe_name
from trialtop.sources.trial import trial_usage

RECENT_STEPS = 50
DAY = 86400


class UnfinishedTrial:
    def __init__(self, folder: str, scoring: Scoring, engine: LogSource | None, cwd: str) -> None:
        self._folder, self._scoring, self._engine, self._cwd = folder, scoring, engine, cwd
        self._name = os.path.basename(folder)
        self._config = JsonFile(f"{folder}/config.json", TrialConfig)
        self._lock = JsonFile(f"{folder}/lock.json", TrialConfig)
        self._created: float | None = None
        self._log: TrialLog | None = None
        self._limits: dict[Phase, float] | None = None
        self._seen: tuple[Phase, float | None] | None = None

    def config(self) -> TrialConfig | None:
        for file in (self._config, self._lock):
            if file.value is None:
                file.refresh()
            if file.value:
                return file.value
        return None

    def read(self, arm: Arm, notes: Notes, *, live: bool, unreadable: str = "") -> Trial:
        config = (
            self._config.value or self._lock.value or TrialConfig(task=TaskConfig(name=self._name.rpartition("__")[0]))
        )
        name, task = safe_name(self._name), safe_name(config.task.label or self._name)
        if notes.held:
            return Trial(name, task, arm, State.PENDING, held=True)
        if self._log is None:
            self._log = TrialLog(self._folder, arm.agent, Wanted(RECENT_STEPS, self._scoring.done_tools))
        in_agent = live and self._seen is not None and self._seen[0] is Phase.AGENT
        log = self._log.read(engine=self._engine if in_agent else None)
        self._created = self._created or modified(f"{self._folder}/config.json")
        began = notes.released or self._created
        phase, since = (notes.phase, notes.phase_started) if notes.phase else self._phase_from_files(log, began)
        if self._seen is None or self._seen[0] is not phase or notes.phase:
            self._seen = phase, since
        agent_started = notes.agent_started or phase in (Phase.AGENT, Phase.VERIFIER)
        usage = trial_usage(arm, NO_USAGE, log, notes, cut_short=not live) if agent_started else NO_USAGE
        problem = unreadable or ("" if live else log.problem or self._config.problem)
        trial = Trial(
            name,
            task,
            arm,
            State.RUNNING if live else State.LOST,
            usage=usage,
            steps=log.turns,
            started=began,
            agent_started=agent_started,
            unreadable=safe_line(problem) if problem else None,
        )
        if not live:
            self._log = None
            # A copy's modification times mean nothing, so only written times count.
            times = [at for at in (notes.released, notes.phase_started, *(step.at for step in log.steps)) if at]
            first = min(times, default=None)
            started = began if began and first and 0 <= first - began < DAY else first
            free = not agent_started and not unreadable
            return replace(
                trial, started=started, finished=max(times, default=None), usage=Usage(cost=0.0) if free else usage
            )
        if self._limits is None and self._config.value:
            self._limits = phase_limits(config, task_folder(config.task, self._folder, self._cwd))
        # terminus-2 writes nothing before its first reply, and that silence counts too.
        waiting_since = self._seen[1] if "terminus" in arm.agent else None
        return replace(
            trial,
            phase=phase,
            phase_started=self._seen[1],
            phase_limit=(self._limits or {}).get(phase),
            last_output=max(filter(None, (log.modified or waiting_since, *notes.calls[-1:])), default=None),
            repeats=repeats(log.steps),
            recent_requests=notes.calls or tuple(step.at for step in log.steps if step.at and step.source == "agent"),
        )

    def _phase_from_files(self, log: Transcript, began: float | None) -> tuple[Phase, float | None]:
        """For a job without the gate. Each phase leaves a file, and that file's age is the phase's."""
        folder = self._folder
        if names_in(f"{folder}/verifier") or os.path.exists(f"{folder}/artifacts/manifest.json"):
            return Phase.VERIFIER, modified(f"{folder}/artifacts/manifest.json") or modified(f"{folder}/verifier")
        if log.total or log.turns is not None or log.problem:
            whole = len(log.steps) == log.total
            return Phase.AGENT, next((step.at for step in log.steps if whole), None) or (
                log.modified if self._seen else None
            )
        harbor_log = read_text(f"{folder}/trial.log", 64_000, end=True)
        # An unmounted agent shows only as the command that runs it, and terminus-2 as its preparing of a model call.
        if any(sign in harbor_log for sign in ("tee /logs/agent/", "LLM interaction", "Sending keys: ['clear'")):
            return Phase.AGENT, modified(f"{folder}/trial.log")
        if names_in(f"{folder}/agent") or "tmux" in harbor_log:
            return Phase.AGENT_SETUP, modified(f"{folder}/agent")
        return Phase.ENVIRONMENT, began


def repeats(steps: Sequence[Step]) -> int:
    """How many times in a row the newest command gave the same result. Waiting, with no command, is no loop."""
    acts = ((step.commands, step.output.split()) for step in reversed(steps) if step.source == "agent" and step.output)
    last = next(acts, None)
    if not last or not any(command.strip() for command in last[0]):
        return 0
    return 1 + sum(1 for _ in takewhile(last.__eq__, acts))
