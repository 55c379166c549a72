import subprocess
import sys

import pytest

from trialtop.harbor.running import harbor_processes


@pytest.mark.parametrize(
    ("command", "runs_trials"),
    [("serve --port 1", True), ("trial start -p x", True), ("analyze jobs/x", True), ("view jobs", False)],
)
def test_a_harbor_with_no_job_folder_is_known_by_its_command(tmp_path, command, runs_trials):
    (tmp_path / "harbor").write_text("print(flush=True); input()")
    words = [sys.executable, tmp_path / "harbor", *command.split()]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        found = [harbor.job for harbor in harbor_processes() if harbor.id.pid == process.pid]
        process.communicate(b"\n")
    assert found == [None] * runs_trials
