"""A working folder in which a test runs real Harbor jobs against the OpenRouter stand-in."""

import json
import signal
import subprocess
from pathlib import Path

from tests.lab.account import ALONE, BIN, CHECKOUT
from tests.lab.openrouter import MODEL
from tests.lab.tasks import write_tasks

LAB_AGENT = "lab_plugin:Agent"
NO_DOCKER = ("--env", "lab_plugin:Sandbox", "--verifier", "lab_plugin:Verifier")


class Lab:
    def __init__(self, folder, openrouter, patch):
        self.folder = folder
        self.jobs = folder / "jobs"
        self.openrouter = openrouter
        plugins = folder / "plugins"
        plugins.mkdir()
        (plugins / "lab_plugin.py").symlink_to(CHECKOUT / "tests/lab/plugin.py")
        # Under another name, so that a Harbor without trialtop stays without it.
        (plugins / "lab_demo").symlink_to(CHECKOUT / "tui/trialtop/demo")
        patch.setenv("PYTHONPATH", str(plugins))
        patch.chdir(folder)

    def args(self, *specs, name="job", agent=LAB_AGENT, model=MODEL, n=2, docker=False, **task_options):
        """Write the tasks, and give Harbor's arguments for a job at `self.jobs / name`."""
        tasks = write_tasks(self.folder / f"{name}-tasks", *specs, **task_options)
        sandbox = () if docker else NO_DOCKER
        return [
            "-p",
            str(tasks),
            "-a",
            agent,
            "-m",
            model,
            "-n",
            str(n),
            *sandbox,
            "-o",
            str(self.jobs),
            "--job-name",
            name,
        ]

    def harbor(self, args, harbor=BIN / "harbor"):
        """Start a plain `harbor run`. Its output goes to harbor.out."""
        with open(self.folder / "harbor.out", "a") as output:
            return subprocess.Popen(
                [harbor, "run", *args],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )

    def trialtop(self, *args, status=0):
        """Run a command with no terminal. A `status` of None accepts any."""
        command = [*(ALONE if args[0] == "clean" else ()), BIN / "trialtop", *map(str, args)]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert status in (None, done.returncode), f"{args} exited {done.returncode}:\n{done.stdout}{done.stderr}"
        return done

    def run(self, args, *options):
        """`trialtop run OPTIONS -- ARGS`; gives the job's folder."""
        return Path(self.trialtop("run", *options, "--", *args).stdout.strip())

    def report(self, job):
        return json.loads(self.trialtop("report", job, "--format", "json").stdout)
