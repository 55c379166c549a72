import pytest

from trialtop.core.machine import Disk, Freed, Host, Junk, Level, Removable, compose_name, trial_of_project

GB = 10**9


@pytest.mark.parametrize(
    ("total", "free", "inodes", "level"),
    [
        (2000, 100, 0.9, Level.OK),  # 95% used, with room for many images
        (100, 14, 0.9, Level.WARNING),
        (100, 4, 0.9, Level.CRITICAL),
        (20, 10, None, Level.OK),  # a small disk can never have 15 GB free
        (100, 80, 0.01, Level.CRITICAL),
    ],
)
def test_a_disk_is_judged_by_the_room_left(total, free, inodes, level):
    assert Disk("jobs", "/", total * GB, free * GB, 1 - free / total, inodes).level is level


def test_a_host_without_swap_or_a_cpu_sample_raises_no_warning_for_them():
    host = Host(2, None, 8 * GB, GB // 2, 0, 0, ())
    assert (host.cpu_level, host.memory_level, host.swap_level) == (Level.OK, Level.CRITICAL, Level.OK)
    assert host.swap_share is None


@pytest.mark.parametrize("trial", ["fix-git__a1B2c3D", "_hidden__AAAAAAA", "Qt5.15 é__env__x1y2z3A"])
def test_a_trial_is_found_in_the_names_that_harbor_gives_its_projects(trial):
    from harbor.environments.docker.docker import _sanitize_docker_compose_project_name as project

    for name in (project(f"{trial}__env"), project(f"{trial}__verifier__step1"), project(f"{trial}__env") + "-main"):
        assert trial_of_project(name) == compose_name(trial)


@pytest.mark.parametrize("project", ["", "blog", "blog_env", "blog__environment"])
def test_other_projects_name_no_trial(project):
    assert trial_of_project(project) is None


def test_what_was_freed_is_told_by_kind():
    kinds = (Junk.CONTAINER, Junk.CONTAINER, Junk.IMAGE, Junk.CACHE)
    freed = Freed(tuple(Removable(kind, "", "", 0, "") for kind in kinds), (), 6 * GB)
    assert freed.description == "Freed 6.0 GB: 2 containers, 1 image, Harbor's cache."
