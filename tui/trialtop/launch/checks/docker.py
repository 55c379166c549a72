"""Local Docker. Harbor uses Docker's command line, so that is what is asked, and not the SDK."""

import os
import shutil
import subprocess
from collections import Counter
from pathlib import Path

from trialtop.core.units import plural
from trialtop.launch.checks.findings import Findings, blocker, note, ok, problem
from trialtop.launch.cleanup import leftovers
from trialtop.sandboxes import sandboxes_for
from trialtop.sandboxes.interface import EngineDown

_ASK_SECONDS = 20


def ask(*command: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", timeout=_ASK_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise TimeoutError(f"{command[0]} did not answer.") from None


def checks(jobs_dir: Path) -> dict[str, Findings]:
    return {"docker": check_engine(), "compose": check_compose(), "leftovers": check_leftovers(jobs_dir)}


def check_engine() -> Findings:
    if not shutil.which("docker"):
        yield blocker("docker", "Docker is not installed.", "curl -fsSL https://get.docker.com | sudo sh")
        return
    answer = ask("docker", "version", "--format", "{{.Server.Version}}")
    if answer.returncode == 0:
        yield ok("docker", f"Docker {answer.stdout.strip()} is reachable")
    elif "permission denied" in answer.stderr.lower():
        yield blocker("docker", "This user may not use Docker.", 'sudo usermod -aG docker "$USER" && newgrp docker')
    elif host := os.environ.get("DOCKER_HOST"):
        yield blocker("docker", f"Docker is not reachable at {host} (DOCKER_HOST).", "unset DOCKER_HOST")
    else:
        yield blocker("docker", "Docker is not reachable.", "sudo systemctl start docker")


def check_compose() -> Findings:
    if not shutil.which("docker"):
        return
    answer = ask("docker", "compose", "version", "--short")
    if answer.returncode == 0:
        yield ok("compose", f"Compose {answer.stdout.strip()}")
    else:
        yield blocker(
            "compose",
            "Docker has no Compose v2, which Harbor needs. Ubuntu's docker.io package comes without it.",
            "sudo apt-get install docker-compose-v2 || sudo apt-get install docker-compose-plugin",
        )


def check_leftovers(jobs_dir: Path) -> Findings:
    try:
        kinds = Counter(item.kind for item in leftovers(sandboxes_for(), jobs_dir) if not item.refused)
    except EngineDown:
        yield note("leftovers", "Not checked: what ended jobs left, since Docker cannot be asked.")
        return
    if kinds:
        listed = ", ".join(plural(count, kind) for kind, count in kinds.items())
        yield problem("leftovers", f"Ended jobs left {listed}.", "trialtop clean")
    else:
        yield ok("leftovers", "Ended jobs left nothing in Docker")
