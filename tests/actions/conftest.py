import pytest

from tests.actions.saved_config import edit_config


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def killed(copy_job, lab):
    """A recorded dead job, with tasks at the path that it names."""
    path = copy_job("killed-0.26")
    edit_config(path, lambda config: config["datasets"][0].update(path=lab.args("fast")[1]))
    return path
