import pytest

from tests.lab.account import BIN
from trialtop.core.errors import Refusal
from trialtop.harbor import install as harbor


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


def test_the_choice_comes_first_then_path_then_our_own(tmp_path, monkeypatch):
    on_path, chosen = (script(tmp_path / name / "harbor", "#!/bin/sh\n") for name in ("path", "chosen"))
    monkeypatch.setenv("PATH", str(on_path.parent))
    assert harbor.find_harbor(str(chosen)) == chosen
    assert harbor.find_harbor(None) == on_path
    on_path.unlink()
    assert harbor.find_harbor(None) == BIN / "harbor"
    with pytest.raises(Refusal, match="not an executable"):
        harbor.find_harbor(str(on_path))


def test_a_real_install_is_read(any_harbor):
    assert harbor.harbor_version(any_harbor).startswith("0.26" if any_harbor.parent == BIN else "0.20")
    agents = set(harbor.harbor_agents(any_harbor))
    assert {"terminus-2", "mini-swe-agent", "oracle"} <= agents and "terminus-1" not in agents
    assert {"docker", "daytona", "modal"} <= set(harbor.harbor_sandboxes(any_harbor))
    assert harbor.missing_packages(any_harbor, "daytona") == ["daytona"]
    providers = harbor.model_providers(any_harbor)
    assert {"openrouter", "openai"} <= providers and "google" not in providers


def test_a_wrapper_script_is_asked_for_its_version(tmp_path):
    wrapper = script(tmp_path / "harbor", "#!/bin/sh\necho 0.23.1\n")
    assert (harbor.harbor_version(wrapper), harbor.harbor_agents(wrapper)) == ("0.23.1", [])
    assert harbor.can_import(wrapper, "json") is None
    assert harbor.harbor_version(script(wrapper, "#!/bin/sh\nexit 1\n")) is None


def test_python_is_found_behind_a_long_or_spaced_path(tmp_path):
    launcher = script(tmp_path / "harbor", "#!/bin/sh\n'''exec' '/my venv/bin/python' \"$0\" \"$@\"\n' '''\n")
    assert str(harbor.harbor_python(launcher)) == "/my venv/bin/python"
