from tests.faults.sweep import Sweep, evidence, outcomes
from tests.lab.tasks import IMAGE, write_tasks
from tests.lab.waiting import wait_until
from tests.launch.live import events


def test_a_restart_of_docker_is_the_hosts_fault_and_a_retry_repairs_it(lab, engine):
    sweep = Sweep(lab, engine, "fast", "block")
    sweep.wait_until_blocked("1-block-1")
    engine.script("down")
    engine.script("up")
    lab.openrouter.release()

    assert outcomes(sweep.wait_until_ended()) == {"0-fast-1": ("passed", None), "1-block-1": ("errored", "host")}
    sweep.recover("retry", passed=2)


def test_a_kill_for_memory_is_the_hosts_fault_unless_the_tasks_own_limit_was_hit(lab, engine):
    # The small host is a container with a memory limit, inside whose cgroup the task's container is put.
    host = engine.docker(
        "run", "--detach", "--network=none", "--memory=150m", "--memory-swap=150m", IMAGE, "sleep", "600"
    )
    tasks = write_tasks(lab.folder / "job-tasks", "hog:2")
    for task, limit in [
        ("hog-1", "mem_limit: 100m, memswap_limit: 100m"),
        ("hog-2", f"cgroup_parent: {engine.name}/{host}"),
    ]:
        (tasks / task / "environment/docker-compose.yaml").write_text(f"services: {{main: {{{limit}}}}}\n")
    sweep = Sweep(lab, engine)

    report = sweep.wait_until_ended()
    assert outcomes(report) == {"hog-1": ("failed", "model"), "hog-2": ("errored", "host")}
    assert "memory limit" in evidence(report, "hog-1")
    assert "ran out of memory" in evidence(report, "hog-2")

    engine.docker("update", "--memory=1g", "--memory-swap=1g", host)
    sweep.trialtop("retry", "--yes")
    sweep.wait_until_ended()
    engine.docker("rm", "--force", host)
    sweep.assert_complete(passed=1, failed=1)


def test_a_sweep_waits_for_a_restarting_docker_and_spends_no_retry_on_it(lab, engine):
    sweep = Sweep(lab, engine, "block", "fast:2", n=1, options=["--auto-retry", "1"])
    wait_until(lambda: lab.openrouter.waiting)
    engine.script("down")
    lab.openrouter.release()
    sweep.wait_for(lambda job: job.state == "paused" and job.counts.errored and any(t.held for t in job.trials))
    assert (sweep.read().counts.pending, "Docker does not answer" in sweep.trialtop("status")) == (2, True)
    engine.script("up")

    sweep.assert_complete(passed=3)
    assert [message for kind, message in events(sweep.path) if kind == "retry"] == [
        "The engine was away, so 1 trial will run again. That uses up no retry."
    ]


def test_a_retry_waits_for_a_docker_that_is_still_away_when_the_last_trial_has_errored(lab, engine):
    sweep = Sweep(lab, engine, "block", options=["--auto-retry", "1"])
    wait_until(lambda: lab.openrouter.waiting)
    engine.script("down")
    lab.openrouter.release()
    sweep.wait_for(lambda job: job.state == "paused" and job.pid is None)
    engine.script("up")

    sweep.assert_complete(passed=1)
