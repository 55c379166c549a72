"""The makers' own agents, in real containers, through `trialtop run`."""

import pytest

from tests.lab.guest import GUEST_ID
from tests.lab.vendor_formats import VENDORS
from tests.lab.waiting import wait_until
from tests.launch.live import until


def test_claude_code_passes_with_a_subagent_and_stops_at_the_cap_for_a_user_who_is_not_root(lab, engine):
    lab.become_guest()
    vendors, price, allowed = lab.vendors, VENDORS["anthropic"].call_cost, 14
    args = lab.args("delegate", "long", agent="claude-code", n=1, docker=True)
    job = lab.run(args, "--max-cost", f"{allowed * price:f}")
    wait_until(lambda: list(job.glob("delegate-1__*/verifier/reward.txt")))
    vendors.delay, first = 1, vendors.spent
    lab.trialtop("wait", job, status=1)

    trials = lab.report(job)["trials"]
    assert [trial["state"] for trial in trials] == ["passed", "cancelled"]
    assert job.stat().st_uid == GUEST_ID
    assert [call.turn for call in vendors.calls if call.subagent] == [0, 1, 2, 3, 4, 5]
    assert trials[0]["cost_usd"] == pytest.approx(first)
    assert allowed <= round(vendors.spent / price) <= allowed + 2


def test_codex_shows_its_cost_while_it_works_and_passes(lab, engine):
    job = lab.run(lab.args("block", agent="codex", docker=True), "--max-cost", "5")
    until(job, lambda now: now.launch.meter.spent == pytest.approx(VENDORS["openai"].call_cost))
    assert "of the $5.00 cap, estimated from tokens" in lab.trialtop("status", job).stdout
    lab.vendors.release()
    lab.trialtop("wait", job)

    assert lab.report(job)["counts"]["passed"] == 1
    assert [call.turn for call in lab.vendors.calls] == [0, 1, 2]
    assert lab.report(job)["cost"]["known_usd"] == pytest.approx(lab.vendors.spent)
