from tests.faults.sweep import Sweep, evidence, outcomes


def test_running_out_of_credit_waits_for_the_user_and_loses_nothing(lab, engine):
    lab.openrouter.fail("chat", "broke", after=4)  # the first trial's three calls, and one of the second's
    sweep = Sweep(lab, engine, "fast", "solve", "fast", n=1, agent="terminus-2", options=["--max-error-streak", "1"])

    sweep.wait_for(lambda job: job.state == "paused")
    assert "credit" in sweep.trialtop("status")
    report = lab.report(sweep.path)
    assert outcomes(report) == {
        "0-fast-1": ("passed", None),
        "1-solve-1": ("errored", "provider"),
        "2-fast-1": ("pending", None),
    }
    assert "Insufficient credits" in evidence(report, "1-solve-1")
    assert engine.containers() == []

    lab.openrouter.heal()
    sweep.trialtop("resume", "--yes")
    assert sweep.wait_until_ended()["counts"]["passed"] == 2
    sweep.recover("retry", passed=3)


def test_a_spell_of_429s_is_sat_out_and_its_trials_run_again_with_nobody_there(lab, engine):
    lab.openrouter.fail("chat", "ratelimit", after=3)  # the three calls of the fair miss
    options = ["--max-error-streak", "1", "--auto-retry", "1"]
    sweep = Sweep(lab, engine, "overclaim", "fast:2", n=1, options=options)

    sweep.wait_for(lambda job: job.state == "paused")
    sweep.note_finished()
    assert "429" in sweep.read().launch.hold
    lab.openrouter.heal()

    sweep.assert_complete(passed=2, failed=1)
    assert [call.task for call in lab.openrouter.calls if call.status == 429] == ["1-fast-1"]
    assert sum(call.task == "0-overclaim-1" for call in lab.openrouter.calls) == 3
    assert sweep.read().replaced == 1
