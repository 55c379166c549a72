"""Harbor labels nothing: only the names and files of its Compose projects lead back to a trial."""

import os
import re
from pathlib import Path

from trialtop.core.text import safe_line
from trialtop.sandboxes.docker.engine import Listed
from trialtop.sandboxes.interface import Maker, Origin

PROJECT_LABEL = "com.docker.compose.project"


def compose_name(name: str) -> str:
    """A trial's name as Harbor spells it in its Compose projects."""
    name = name.lower()
    return re.sub(r"[^a-z0-9_-]", "-", name if re.match(r"[a-z0-9]", name) else "0" + name)


def trial_of_project(project: str) -> str | None:
    """The `compose_name` of the trial that a project, or an image built for one, is named after."""
    found = re.fullmatch(r"(.+)__(?:env(?:-.+)?|verifier__.+)", project)
    return found[1] if found else None


def main_container(trial: str) -> str:
    """A pattern for its name. podman-compose joins the parts with underscores."""
    return f"^/?{compose_name(trial)}__env[-_]main[-_]1$"


def container_name(listed: Listed) -> str:
    return safe_line((listed.get("Names") or [listed["Id"][:12]])[0].lstrip("/"))


def key_of(listed: Listed) -> str | None:
    return trial_of_project((listed.get("Labels") or {}).get(PROJECT_LABEL, ""))


def origin_of(listed: Listed) -> Origin | None:
    if (key := key_of(listed)) is None:
        return None
    mounted = (Path(mount.get("Source") or "/").parent for mount in listed.get("Mounts") or ())
    folder = next((path for path in mounted if compose_name(path.name) == key), None)
    return Origin(key, folder, _maker(listed))


def _maker(listed: Listed) -> Maker:
    """Compose records its files: one from Harbor's install, and one in a temporary folder of Harbor's user.

    That folder lasts until Harbor has stopped the container, or the machine restarts.
    """
    files = listed["Labels"].get(f"{PROJECT_LABEL}.config_files", "").split(",")
    if not (installed := [file for file in files if "/harbor/environments/docker/" in file]):
        return Maker.UNKNOWN
    temporary = next((file for file in files if file.endswith("docker-compose-mounts.json")), "")
    exited = listed.get("State") == "exited"
    try:
        if os.stat(os.path.dirname(temporary)).st_uid == os.getuid():
            return Maker.US
    except FileNotFoundError:
        if os.path.exists(installed[0]):
            return Maker.US if exited else Maker.UNKNOWN
    except OSError:
        pass
    return Maker.UNKNOWN if exited else Maker.STRANGER
