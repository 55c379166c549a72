import os
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.ssh.laptop import Laptop
from tests.ssh.server import SSHD, SshServer


@pytest.fixture
def sshd(home):
    if os.geteuid() != 0 or not os.path.exists(SSHD):
        pytest.skip("The SSH tests need root and openssh-server")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # pytest's own folders are closed to a guest
        os.chmod(folder, 0o755)
        with closing(SshServer(Path(folder))) as server:
            yield server


@pytest.fixture
def laptop(sshd, tmp_path, monkeypatch):
    return Laptop(sshd, tmp_path, monkeypatch)
