"""Where trials run, behind one interface. It takes the names of trials and images, and knows no job."""

from trialtop.sandboxes.interface import Sandboxes

__all__ = ["Sandboxes", "sandboxes_for"]


def sandboxes_for(environment: str = "docker", timeout: float = 4.0) -> Sandboxes:
    """By Harbor's environment type or import path. Nothing is asked of an engine until it is used."""
    if environment == "docker":
        from trialtop.sandboxes.docker import Docker

        return Docker(timeout)
    return Sandboxes()
