import pytest
from msgspec.structs import replace

from tests.lab.waiting import wait_until
from tests.launch.live import Listener, ended, events, held, kill_supervisor, launch, states, until
from trialtop.actions import control
from trialtop.actions.resume import plan_resume
from trialtop.core.errors import BadInput, Refusal
from trialtop.core.job import Job, JobState
from trialtop.core.launch import Severity
from trialtop.core.settings import Settings
from trialtop.core.trial import Arm, State, Trial
from trialtop.core.usage import CostBasis, Usage
from trialtop.harbor.spec import spec_of_args
from trialtop.jobs.state import latest_launch
from trialtop.launch.checks.cost_cap import check_cap
from trialtop.launch.guards.spending import Spending
from trialtop.launch.on_event import require_runnable, run_command

SILENT_AGENT = """
import lab_plugin
class Agent(lab_plugin.Agent):
    async def _ask(self, client, messages):
        message, usage = await super()._ask(client, messages)
        return message, usage | {"cost": None}
"""


def test_the_cost_cap_counts_running_trials_and_earlier_launches_and_outlives_its_supervisor(lab):
    model = lab.openrouter
    model.price, model.delay = 0.01, 0.5
    path = launch(lab.args("long:3"), max_cost=0.2)
    wait_until(lambda: model.calls)
    kill_supervisor(path)

    job = ended(path)
    assert (job.state, job.counts.cancelled, job.counts.pending) == (JobState.CANCELLED, 2, 1)
    assert 0.2 <= round(model.spent, 6) <= 0.2 + 2 * 2 * 0.01
    assert "cost cap of $0.20" in events(path)[-1][1]

    with pytest.raises(Refusal, match="--max-cost"):
        plan_resume(path, Settings())
    plan_resume(path, Settings(), guard_texts={"max_cost": "0.3"}).apply()
    job = ended(path)
    assert (job.state, job.replaced, job.replaced_usage.basis) == (JobState.CANCELLED, 2, CostBasis.FLOOR)
    assert 0.3 <= round(job.launch.spent, 6) <= 0.3 + 2 * 2 * 0.01


def test_the_cap_counts_attempts_that_harbors_own_retries_delete(lab):
    model = lab.openrouter
    model.price = 0.01
    model.fail("chat", "down", after=2, times=1)
    job = ended(launch([*lab.args("solve"), "-r", "1"], max_cost=5))

    assert job.counts.passed == 1
    assert job.launch.spent == pytest.approx(model.spent) == pytest.approx(0.06)


def test_the_keys_usage_stands_in_for_an_agent_that_tells_no_cost(lab):
    (lab.folder / "plugins/silent.py").write_text(SILENT_AGENT)
    lab.openrouter.price, lab.openrouter.delay = 0.01, 0.5
    job = ended(launch(lab.args("long", agent="silent:Agent"), max_cost=0.03))

    assert (job.state, job.usage.cost, job.launch.spent_from_key) == (JobState.CANCELLED, None, True)
    assert "by the key's usage" in events(job.path)[-1][1]


def test_a_cap_holds_the_sweep_while_the_key_that_stands_in_cannot_be_read(lab):
    (lab.folder / "plugins/silent.py").write_text(SILENT_AGENT)
    lab.openrouter.fail("key", "down")
    path = launch(lab.args("block:2", agent="silent:Agent", n=1), max_cost=1)
    wait_until(lambda: sum(request.status == 503 for request in lab.openrouter.requests) > 2)
    lab.openrouter.release()

    job = until(path, lambda job: job.state is JobState.PAUSED)
    assert (job.counts.passed, job.counts.pending) == (1, 1)
    assert "neither the trials nor the key" in job.launch.hold


def test_the_key_does_not_stand_in_for_a_job_on_another_provider(lab):
    def job(name, cost):
        trial = Trial("task__1", "task", Arm(name, "mine"), State.PASSED, usage=Usage(cost=cost), agent_started=True)
        outside = ("-m", "openai/own", "--ak", "api_base=http://127.0.0.1:9/v1")
        args = ("-a", "mine:Agent", *(outside if name == "outside" else ("-m", "openrouter/lab/scripted")))
        return Job(name, lab.jobs / name, JobState.RUNNING, (trial,), usage=trial.usage, spec=spec_of_args(args))

    spending = Spending(0.0, lab.openrouter.spent)
    spending.count([job("auto", 1.0), job("outside", None)], capped=True)
    assert spending.hold is not None

    # What the other provider tells is added to what the key has spent.
    wait_until(lambda: spending.count([job("auto", None), job("outside", 2.0)], capped=True) or spending.from_key)
    before = spending.spent
    spending.count([job("auto", None), job("outside", 3.0)], capped=True)
    assert (spending.hold, spending.spent) == (None, pytest.approx(before + 1))


def test_a_cap_on_another_provider_is_warned_of(lab):
    args = spec_of_args(["-a", "terminus-2", "-m", "openai/own", "--ak", "api_base=http://127.0.0.1/v1"])
    assert [finding.severity for finding in check_cap(args, 1)] == [Severity.WARNING]


@pytest.mark.parametrize(
    ("agent", "key", "severities"),
    [
        ("terminus-2", False, []),
        ("mine:Agent", True, [Severity.NOTE]),
        ("codex", False, [Severity.WARNING]),
        ("mine:Agent", False, [Severity.BLOCKER]),
    ],
)
def test_a_cap_that_nothing_could_enforce_is_refused(lab, monkeypatch, agent, key, severities):
    if not key:
        monkeypatch.delenv("OPENROUTER_API_KEY")
    args = spec_of_args(lab.args("fast", agent=agent))

    assert [finding.severity for finding in check_cap(args, 1)] == severities
    assert list(check_cap(args, None)) == []


@pytest.mark.parametrize(("state", "holds"), [(State.FAILED, True), (State.RUNNING, False), (State.ERRORED, False)])
def test_a_cap_holds_the_sweep_once_a_verdict_has_no_cost_and_the_key_is_not_the_models(lab, state, holds):
    trial = Trial("task__1", "task", Arm("job", "codex"), state, agent_started=True)
    job = Job("job", lab.jobs, JobState.RUNNING, (trial,), spec=spec_of_args(["-a", "codex", "-m", "openai/gpt"]))
    spending = Spending(0.0, None)
    spending.count([job], capped=True)

    assert (spending.hold is not None, spending.spent, spending.from_key) == (holds, None, False)
    spending.count([job], capped=False)
    assert spending.hold is None


def test_a_time_cap_set_while_the_job_runs_cancels_it_and_a_failing_command_is_told(lab):
    path = launch(lab.args("block"), on_event="echo no route >&2; exit 3")
    until(path, lambda job: job.counts.running)
    assert "cancel job at once" in lab.trialtop("guard", path, "--max-time", "1s", status=1).stderr
    state = latest_launch(path)
    with pytest.raises(BadInput, match="cannot run"):
        control.change_guards(path, {"on_event": "./gone.sh"})
    control.order(state, "guards", "", guards=replace(state.control.guards, max_time=1))

    assert ended(path).state is JobState.CANCELLED
    assert ("cancel", "Cancelling: the time cap of 1s was reached.") in events(path)
    assert events(path)[-1] == ("on-event", "The --on-event command ended with status 3. no route")


@pytest.mark.parametrize("command", ["./gone.sh", "bin/gone now", "~/gone.sh; true", "/etc/passwd"])
def test_a_script_that_cannot_run_is_refused_at_launch(lab, command):
    with pytest.raises(BadInput, match="cannot run"):
        launch(lab.args("fast"), on_event=command)


def test_a_dry_run_refuses_a_missing_script_too(lab):
    refused = lab.trialtop("run", "--dry-run", "--on-event", "./gone.sh", "--", *lab.args("fast"), status=2)
    assert "cannot run" in refused.stderr


@pytest.mark.parametrize("command", ["/bin/true now", "cd /tmp && ./x", "A=/b/c x", "$HOME/x", "./my\\ script"])
def test_what_only_a_shell_can_judge_is_left_to_it(tmp_path, command):
    assert require_runnable(command, tmp_path) is None


def test_the_command_runs_with_no_room_for_temporary_files(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", "/dev/full")
    assert run_command("cat >heard", tmp_path, "held", "The disk is full.", []) == ""
    assert "The disk is full." in (tmp_path / "heard").read_text()


def test_a_job_whose_folder_goes_is_cancelled(lab):
    listener = Listener(lab.folder)
    path = launch(lab.args("block:2", n=1), on_event=listener.command)
    until(path, lambda job: job.state is JobState.RUNNING and lab.openrouter.waiting)
    path.rename(lab.jobs / "moved")

    assert "moved or deleted" in wait_until(lambda: listener.heard)[0][1]["message"]
    assert len({call.task for call in lab.openrouter.calls}) == 1


def test_no_credit_holds_the_sweep_for_the_user_and_a_retry_then_loses_nothing(lab, any_harbor):
    listener = Listener(lab.folder)
    lab.openrouter.fail("chat", "broke")
    args = lab.args("fast:6", n=1, name="$(touch pasted)")
    path = launch(args, any_harbor, max_error_streak=2, auto_retry=1, on_event=listener.command)

    job = until(path, lambda job: job.state is JobState.PAUSED and held(job) and listener.heard)
    assert (job.counts.errored, job.counts.pending, len(lab.openrouter.calls)) == (2, 4, 2)
    assert "no credit" in job.launch.hold
    lab.openrouter.heal()
    lab.trialtop("resume", path)

    job = ended(path)
    assert (job.state, job.counts.passed, job.replaced) == (JobState.FINISHED, 6, 2)
    assert listener.names == ["held", "released", "ended"] == [facts["event"] for _, facts in listener.heard]
    last = listener.heard[-1][1]
    assert (last["schema"], last["jobs"][0]["state"], last["jobs"][0]["counts"]["passed"]) == (1, "finished", 6)
    assert not (lab.folder / "pasted").exists()


def test_a_spell_of_429s_is_waited_out_with_one_trial(lab):
    lab.openrouter.fail("chat", "ratelimit")
    path = launch(lab.args("block:7"), max_error_streak=2)
    job = until(path, lambda job: job.state is JobState.PAUSED and held(job) == 2)
    assert job.counts.errored <= 3 and "upstream 429" in job.launch.hold
    lab.openrouter.heal()

    job = until(path, lambda job: job.counts.running and lab.openrouter.waiting)
    assert (job.counts.running, held(job)) == (1, 1)
    lab.openrouter.release(*lab.openrouter.waiting)
    assert until(path, lambda job: job.counts.running == 2).launch.hold == ""


def test_auto_retry_gives_up_and_never_runs_a_fair_miss_or_a_crash_again(lab):
    job = ended(launch(lab.args("broke", "crash", "overclaim", n=1), auto_retry=1))
    tasks = [call.task for call in lab.openrouter.calls if call.turn == 0]

    assert states(job) == [("broke-1", "errored"), ("crash-1", "errored"), ("overclaim-1", "failed")]
    assert (job.state, job.replaced) == (JobState.FINISHED, 1)
    assert tasks == ["broke-1", "overclaim-1", "broke-1"]


def test_a_supervisor_killed_while_a_retry_waits_is_replaced(lab):
    listener = Listener(lab.folder)
    lab.openrouter.fail("chat", "down")
    path = launch(lab.args("fast"), auto_retry=1, on_event=listener.command)
    until(path, lambda job: job.replaced and held(job))
    lab.openrouter.heal()
    kill_supervisor(path)

    assert ended(path).counts.passed == 1
    assert listener.names == ["ended"]


def test_a_disk_under_its_floor_holds_trials_and_says_why(lab):
    listener = Listener(lab.folder)
    path = launch(lab.args("fast"), min_free_disk=10**17, on_event=listener.command)
    job = until(path, lambda job: job.state is JobState.PAUSED and listener.heard)

    assert "--min-free-disk" in job.launch.hold and job.launch.hold in listener.heard[0][1]["message"]
    assert (job.counts.pending, lab.openrouter.calls) == (1, [])
    with pytest.raises(Refusal, match="A guard holds"):
        control.go_on(path)
    control.change_guards(path, {"min_free_disk": "off"})
    assert ended(path).counts.passed == 1
    assert listener.names == ["held", "released", "ended"]
