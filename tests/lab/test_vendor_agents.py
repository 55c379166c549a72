"""The makers' own agents, in real containers, through `trialtop run`."""

import pytest

from tests.lab.guest import GUEST_ID


def test_claude_code_passes_with_a_subagent_for_a_user_who_is_not_root(lab, engine):
    lab.become_guest()
    job = lab.run(lab.args("delegate", agent="claude-code", docker=True))
    lab.trialtop("wait", job)
    assert lab.report(job)["counts"]["passed"] == 1
    assert job.stat().st_uid == GUEST_ID
    assert [call.turn for call in lab.vendors.calls if call.subagent] == [0, 1, 2, 3, 4, 5]
    assert lab.report(job)["cost"]["known_usd"] == pytest.approx(lab.vendors.spent)


def test_codex_passes(lab, engine):
    job = lab.run(lab.args("solve", agent="codex", docker=True))
    lab.trialtop("wait", job)
    assert lab.report(job)["counts"]["passed"] == 1
    assert [call.turn for call in lab.vendors.calls] == [0, 1, 2, 3]
    assert lab.report(job)["cost"]["known_usd"] == pytest.approx(lab.vendors.spent)
