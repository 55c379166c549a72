from tests.faults.sweep import Sweep, evidence, outcomes
from tests.lab.tasks import IMAGE, write_tasks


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
