"""The demo's agent. It calls no model: its words are scripted, and its commands really run."""

import asyncio
import shutil

from harbor.agents.base import BaseAgent
from harbor.models.agent.context import AgentContext

from .sandbox import Sandbox
from .scripts import SCRIPTS, TASKS
from .trajectory import Trajectory

SECONDS_A_TURN = 1.4


class RateLimitError(Exception):
    """Named as LiteLLM names a 429, since Harbor records an error by its class's name."""


class ScriptedAgent(BaseAgent):  # type: ignore[misc]
    @staticmethod
    def name() -> str:
        return "scripted-demo"

    def version(self) -> str:
        return "1"

    async def setup(self, environment: Sandbox) -> None:
        assert environment.folder
        files = TASKS / environment.environment_name / "environment"
        shutil.copytree(files, environment.folder, dirs_exist_ok=True, copy_function=shutil.copyfile)

    async def run(self, instruction: str, environment: Sandbox, context: AgentContext) -> None:
        context.cost_usd = 0.0
        trajectory = Trajectory(self.logs_dir, self.name(), instruction)
        for reasoning, message, command in SCRIPTS[environment.environment_name]:
            await asyncio.sleep(SECONDS_A_TURN)
            _, output = await environment.shell(command) if command else (0, "")
            trajectory.add(reasoning, message, command, output, {"cost_usd": 0.0})
            if not command:
                return
        raise RateLimitError("429: the model is temporarily rate-limited upstream (scripted by the demo)")
