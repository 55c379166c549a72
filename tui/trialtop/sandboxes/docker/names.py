"""Harbor labels nothing: only the names and files of its Compose projects lead back to a trial."""

import os
import re
from pathlib import Path

from trialtop.core.text import safe_line
from trialtop.sandboxes.docker.engine import Listed
from trialtop.sandboxes.interface import Origin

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
    return f"{compose_name(trial)}__env-main-1"


def container_name(listed: Listed) -> str:
    return safe_line((listed.get("Names") or [listed["Id"][:12]])[0].lstrip("/"))


def key_of(listed: Listed) -> str | None:
    return trial_of_project((listed.get("Labels") or {}).get(PROJECT_LABEL, ""))


def origin_of(listed: Listed) -> Origin | None:
    if (key := key_of(listed)) is None:
        return None
    mounted = (Path(mount.get("Source") or "/").parent for mount in listed.get("Mounts") or ())
    folder = next((path for path in mounted if compose_name(path.name) == key), None)
    return Origin(key, folder, _started_by_our_harbor(listed))


def _started_by_our_harbor(container: Listed) -> bool:
    """Compose records its files: one from an install of Harbor here, and some in its user's temporary folders."""
    files = container["Labels"].get(f"{PROJECT_LABEL}.config_files", "").split(",")
    temporary = [os.path.dirname(file) for file in files if file.endswith("docker-compose-mounts.json")]
    return any("/harbor/environments/docker/" in file and os.path.exists(file) for file in files) and all(
        os.stat(folder).st_uid == os.getuid() for folder in temporary if os.path.exists(folder)
    )
