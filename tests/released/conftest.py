import shutil

import pytest

from tests.released.observe import HERE


@pytest.fixture
def stocked(lab):
    """A lab whose jobs folder holds copies of the two released jobs."""
    shutil.copytree(HERE / "jobs", lab.jobs)
    return lab
