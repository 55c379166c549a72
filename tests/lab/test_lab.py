"""The lab itself, under a plain `harbor run`: other tests trust these outcomes."""

import json

import httpx
import pytest

from tests.lab.guest import GUEST_ID
from tests.lab.waiting import wait_until


def outcomes(job):
    results = [json.loads(path.read_text()) for path in job.glob("*/result.json")]
    return {
        result["task_name"]: (result["exception_info"] or {}).get("exception_type")
        or result["verifier_result"]["rewards"]["reward"]
        for result in results
    }


def test_each_behaviour_ends_as_its_name_says(lab, any_harbor):
    args = lab.args("fast", "hostile", "overclaim", "ratelimit", "broke", "crash")
    assert lab.harbor(args, any_harbor).wait() == 0
    assert outcomes(lab.jobs / "job") == {
        "fast-1": 1,
        "hostile-1": 1,
        "overclaim-1": 0,
        "ratelimit-1": "RateLimitError",
        "broke-1": "APIError",
        "crash-1": "KeyError",
    }
    stats = json.loads((lab.jobs / "job/result.json").read_text())["stats"]
    assert stats["cost_usd"] == pytest.approx(lab.openrouter.spent)


def test_a_users_own_provider_key_is_billed_apart_from_openrouters_credit(openrouter):
    openrouter.byok, openrouter.price = True, 0.25
    with httpx.Client(base_url=openrouter.url, headers={"Authorization": f"Bearer {openrouter.key}"}) as client:
        usage = client.post("chat/completions", json={"model": "lab/scripted", "messages": []}).json()["usage"]
        key = client.get("key").json()["data"]
    assert (usage["cost"], usage["is_byok"], usage["cost_details"]) == (0, True, {"upstream_inference_cost": 0.25})
    assert (key["usage"], key["byok_usage"], openrouter.spent) == (0, 0.25, 0.25)


def test_a_guest_runs_a_job_of_its_own(lab):
    lab.become_guest()
    assert lab.harbor(lab.args("fast")).wait() == 0
    assert outcomes(lab.jobs / "job") == {"fast-1": 1}
    assert (lab.jobs / "job/result.json").stat().st_uid == GUEST_ID


def test_another_harbor_on_the_machine_does_not_hold_back_a_tests_clean(lab, engine, home):
    (home / ".cache/harbor/tasks").mkdir(parents=True)
    lab.harbor(lab.args("block"))
    wait_until(lambda: lab.openrouter.calls)
    assert "Harbor's cache" in lab.trialtop("clean", "--yes").stdout
    assert not (home / ".cache/harbor").exists()
