"""The lab itself, under a plain `harbor run`: other tests trust these outcomes."""

import json

import pytest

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


def test_another_harbor_on_the_machine_does_not_hold_back_a_tests_clean(lab, engine, home):
    (home / ".cache/harbor/tasks").mkdir(parents=True)
    lab.harbor(lab.args("block"))
    wait_until(lambda: lab.openrouter.calls)
    assert "Harbor's cache" in lab.trialtop("clean", "--yes").stdout
    assert not (home / ".cache/harbor").exists()
