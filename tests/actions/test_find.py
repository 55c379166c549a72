import pytest

from trialtop.actions.find import find_job, find_trial
from trialtop.core.errors import Refusal


def test_a_job_is_found_by_name_or_path(recorded, monkeypatch, tmp_path):
    monkeypatch.chdir(recorded)
    assert find_job("mini-0.26/", tmp_path) == find_job("mini-0.26", recorded) == recorded / "mini-0.26"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("terminus-0.62", "Did you mean terminus-0.2"),
        ("{jobs}", "is a folder of jobs"),
        ("{jobs}/mini-paid-0.26/solve-1__u3ux6xT", "is one trial. Its job is"),
        ("x" * 5000, "There is no job"),
    ],
    ids=["typo", "jobs", "trial", "long"],
)
def test_a_wrong_name_gets_a_way_forward(recorded, name, message):
    with pytest.raises(Refusal, match=message):
        find_job(name.format(jobs=recorded), recorded)


def test_no_job_at_all(tmp_path):
    with pytest.raises(Refusal, match="trialtop demo"):
        find_job(None, tmp_path / "missing")


def test_a_trial_is_found_by_folder_name_or_task(recorded):
    folder = recorded / "mini-paid-0.26/solve-1__u3ux6xT"
    for name in (str(folder), folder.name, "mini-paid-0.26/solve-1", f"mini-paid-0.26/{folder.name}"):
        assert find_trial(name, recorded) == folder
    with pytest.raises(Refusal, match="Did you mean hostile-1"):
        find_trial("hostile", recorded)


def test_a_job_named_in_place_of_a_trial_is_said_to_be_one(recorded):
    with pytest.raises(Refusal, match="is a job"):
        find_trial(str(recorded / "mini-0.26"), recorded)
    with pytest.raises(Refusal, match="is a job"):
        find_trial("mini-0.26", recorded)
