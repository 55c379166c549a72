import shutil

from tests.lab.waiting import wait_until
from trialtop.host.gauges import HostSampler


def test_cpu_is_unknown_until_there_are_two_samples(tmp_path):
    sampler = HostSampler(tmp_path, tuple)
    assert sampler.sample().cpu is None
    [cpu] = wait_until(lambda: [cpu for cpu in [sampler.sample().cpu] if cpu is not None])
    assert 0 <= cpu <= 1


def test_one_filesystem_is_one_disk_even_before_the_jobs_folder_exists(tmp_path):
    [disk] = HostSampler(tmp_path / "not/yet", lambda: [str(tmp_path), str(tmp_path / "gone")]).sample().disks
    assert (disk.label, disk.total) == ("Docker, jobs", shutil.disk_usage(tmp_path).total)


def test_docker_on_another_filesystem_has_its_own_gauge(tmp_path):
    disks = HostSampler(tmp_path, lambda: ["/dev/shm"]).sample().disks
    assert [(disk.label, disk.path) for disk in disks] == [("Docker", "/dev/shm"), ("jobs", str(tmp_path))]
