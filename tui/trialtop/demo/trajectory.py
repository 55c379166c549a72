"""Writes an ATIF trajectory as terminus-2 does: the whole file, after each step."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from .scripts import Edit, Write


class Trajectory:
    def __init__(self, logs_dir: Path, agent: str, instruction: str) -> None:
        self._path = logs_dir / "trajectory.json"
        self._agent = agent
        self._steps: list[dict[str, Any]] = []
        self._append(source="user", message=instruction)

    def add(
        self, reasoning: str, message: str, action: str | Write | Edit | None, output: str, metrics: dict[str, float]
    ) -> None:
        """Record a step of the agent. With no action, it declares the task done."""
        if isinstance(action, Write | Edit):
            tool, arguments = type(action).__name__.lower(), action._asdict()
        else:
            tool, arguments = ("bash_command", {"keystrokes": f"{action}\n"}) if action else ("mark_task_complete", {})
        call = {"tool_call_id": f"call_{len(self._steps)}", "function_name": tool, "arguments": arguments}
        self._append(
            source="agent",
            message=message,
            reasoning_content=reasoning,
            tool_calls=[call],
            observation={"results": [{"source_call_id": call["tool_call_id"], "content": output}]},
            metrics=metrics,
        )

    def _append(self, **step: object) -> None:
        self._steps.append({"step_id": len(self._steps) + 1, "timestamp": datetime.now(UTC).isoformat(), **step})
        document = {
            "schema_version": "ATIF-v1.7",
            "session_id": self._path.parent.parent.name,
            "agent": {"name": self._agent, "version": "1"},
            "steps": self._steps,
        }
        self._path.write_text(json.dumps(document, indent=2))
