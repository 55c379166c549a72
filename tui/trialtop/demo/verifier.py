"""Grades a demo trial by running the test that ships with its task."""

import shlex

from harbor.models.verifier.result import VerifierResult
from harbor.verifier.base import BaseVerifier

from .scripts import TASKS

CHECK = TASKS.parent / "check.sh"


class Verifier(BaseVerifier):  # type: ignore[misc]
    async def verify(self) -> VerifierResult:
        test = TASKS / self.environment.environment_name / "tests" / "test.sh"
        status, output = await self.environment.shell(
            f". {shlex.quote(str(CHECK))}; . {shlex.quote(str(test))}; exit $status"
        )
        reward = float(status == 0)
        self.trial_paths.test_stdout_path.write_text(output)
        self.trial_paths.reward_text_path.write_text(f"{reward}\n")
        return VerifierResult(rewards={"reward": reward})
