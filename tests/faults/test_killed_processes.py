import json

from tests.faults.sweep import Sweep, outcomes
from tests.lab.docker_engine import BRIDGE
from tests.lab.tasks import MINI_IMAGE
from tests.lab.waiting import wait_until


def test_the_cost_cap_holds_after_the_supervisor_is_killed(lab, engine):
    model = lab.openrouter
    model.price, model.delay = 0.01, 1
    sweep = Sweep(lab, engine, "fast", "steady", n=1, options=["--max-cost", "0.08"])
    sweep.wait_for(lambda _: "1-steady-1" in model.waiting)
    [supervisor] = sweep.supervisors
    supervisor.kill()

    report = sweep.wait_until_ended()
    assert report["job"]["state"] == "cancelled"
    assert outcomes(report) == {"0-fast-1": ("passed", None), "1-steady-1": ("cancelled", None)}
    assert "cap" in sweep.trialtop("report")
    assert 8 <= len(model.calls) <= 8 + 3

    model.delay = 0
    sweep.recover("resume", "--max-cost", "1", passed=2)


def test_an_agent_in_a_container_stops_spending_when_harbor_is_killed(lab, engine):
    model = lab.openrouter
    base = f"OPENROUTER_API_BASE={engine.inside(model.listen, BRIDGE)}"
    unmounted = ["--ae", base, "--ek", "auto_mounting=false"]  # the only copy of its log is in the container
    sweep = Sweep(lab, engine, "fast", "block", agent="mini-swe-agent", image=MINI_IMAGE, harbor_args=unmounted)
    sweep.wait_until_blocked("1-block-1")
    sweep.harbor.kill()

    report = sweep.wait_until_ended()
    assert engine.containers() == []  # so nothing is left that could call
    assert report["job"]["state"] == "dead"
    assert outcomes(report) == {"0-fast-1": ("passed", None), "1-block-1": ("lost", None)}
    [log] = sweep.path.glob("1-block-1__*/agent/mini-swe-agent.trajectory.json")
    assert json.loads(log.read_text())["info"]["model_stats"]["api_calls"] == 1
    assert abs(report["cost"]["known_usd"] - model.spent) < 1e-6

    model.release()
    sweep.recover("resume", passed=2)


def test_after_both_are_killed_the_job_is_dead_with_its_leftovers_and_resumes(lab, engine):
    sweep = Sweep(lab, engine, "fast", "block:2", n=1)
    sweep.wait_until_blocked("1-block-1")
    processes = [sweep.harbor, *sweep.supervisors]
    for process in processes:
        process.suspend()  # as in a power cut, neither sees the other go
    for process in processes:
        process.kill()
    wait_until(lambda: not sweep.supervisors)

    report = sweep.wait_until_ended()
    assert report["job"]["state"] == "dead"
    assert [trial["state"] for trial in report["trials"]] == ["passed", "lost", "pending"]
    [container] = engine.containers()
    assert container in lab.trialtop("clean", "--dry-run").stdout

    lab.openrouter.release()
    sweep.recover("resume", passed=3)
