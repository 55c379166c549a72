"""The demo: an ordinary launch, with a sandbox and a scripted agent of our own."""

from pathlib import Path
from time import strftime

from trialtop.core.launch import RunRequest
from trialtop.demo.scripts import TASKS


def demo_request(jobs_dir: Path) -> RunRequest:
    args = (
        *("--path", str(TASKS)),
        *("--agent", "trialtop.demo.agent:ScriptedAgent"),
        *("--env", "trialtop.demo.sandbox:Sandbox"),
        *("--verifier", "trialtop.demo.verifier:Verifier"),
        *("--n-concurrent", "3"),
        *("--job-name", strftime("scripted-demo-%m%d-%H%M%S")),
    )
    return RunRequest(args, jobs_dir)
