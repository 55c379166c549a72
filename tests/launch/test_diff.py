"""Jobs that build on an earlier one, made by real Harbor."""

import shutil
import subprocess

from tests.lab.account import BIN
from tests.launch.live import ended, look


def set_versions(tasks, **versions):
    for name, version in versions.items():
        task = tasks / f"{name}-1"
        (task / "tests/Dockerfile").write_text("FROM scratch\n")
        (task / "task.toml").write_text(
            f'[task]\nname = "lab/{task.name}"\nversion = "{version}"\n[verifier]\nenvironment_mode = "separate"\n'
        )


def test_a_diff_and_a_regrade_say_what_an_earlier_job_paid_for(lab):
    args, tasks = lab.args("fast", "solve", "overclaim", name="first"), lab.folder / "first-tasks"
    set_versions(tasks, fast="1.0.0", solve="1.0.0", overclaim="1.0.0")
    first = ended(lab.run(args))
    paid = {trial.task: trial.usage.cost for trial in first.trials}

    lab.trialtop("run", "--", *args[:-1], "same", "--diff", first.path, status=None)
    assert "--diff can reuse every trial" in ended(lab.jobs / "same").message

    set_versions(tasks, solve="1.1.0", overclaim="2.0.0")
    second = ended(lab.run([*args[:-1], "second", "--diff", str(first.path)]))
    assert (second.state, second.counts.planned) == ("finished", 3)
    assert {each.task: each.origin for each in second.trials} == {
        "fast-1": "reused",
        "solve-1": "regraded",
        "overclaim-1": "",
    }
    assert (second.spent.cost, len(second.arms)) == (paid["overclaim-1"], 1)
    reused, regraded = lab.report(second.path)["warnings"]
    assert "1 trial that --diff reused from first" in reused and "first paid the cost" in regraded

    regrade = [BIN / "harbor", "job", "regrade", first.path, "-p", tasks, "-o", lab.jobs, "--job-name", "third"]
    subprocess.run([*regrade, "--env", "lab_plugin:Sandbox", "--verifier", "lab_plugin:Verifier"], check=True)
    assert look(lab.jobs / "third").spent.cost == 0
    assert "A regrade of 3 trials" in lab.report(lab.jobs / "third")["warnings"][0]

    shutil.rmtree(first.path)
    alone = lab.report(second.path)
    assert alone["counts"]["planned"] == 2 and "leaves out any trials that --diff reused" in alone["warnings"][0]
