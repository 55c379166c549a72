"""Whether the engine sees a folder of ours. A remote one does not, nor the host's from inside a devcontainer."""

import os
import tempfile
import uuid
from pathlib import Path

from trialtop.core.errors import Refusal
from trialtop.sandboxes.docker.engine import Engine
from trialtop.sandboxes.interface import Refused


def sees(engine: Engine, folder: Path) -> bool | None:
    """A folder of that name may be there too, so the engine is asked for a file that we have just made."""
    nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if os.path.isdir(path))
    try:
        with engine.api() as api:
            if "name=selinux" in (api.info().get("SecurityOptions") or ()):
                return None  # it may see the folder, and still deny it to a container
        with tempfile.NamedTemporaryFile(prefix=".trialtop-", dir=nearest) as marker:
            found = _finds(engine, marker.name)
        return found and (None if _finds(engine, marker.name) else True)  # one that finds it now has never looked
    except (Refusal, OSError):
        return None


def _finds(engine: Engine, path: str) -> bool:
    """Docker checks a container's mounts before its image. This image does not exist, so nothing is made."""
    mounts = [{"Type": "bind", "Source": path, "Target": "/probe"}]
    try:
        with engine.api() as api:
            api.create_container_from_config(  # type: ignore[no-untyped-call]
                {"Image": f"trialtop-{uuid.uuid4().hex}", "HostConfig": {"Mounts": mounts}}
            )
    except Refused as refusal:
        if "bind source path does not exist" in str(refusal):
            return False
        if refusal.status != 404:
            raise
    return True
