"""Where trials run, behind one interface. It takes the names of trials and images, and knows no job."""

from trialtop.sandboxes.interface import Sandboxes

__all__ = ["Sandboxes", "local_engines", "sandboxes_for"]


def sandboxes_for(environment: str = "docker", timeout: float = 4.0) -> Sandboxes:
    """By Harbor's environment type or import path. Nothing is asked of an engine until it is used."""
    if environment in ("docker", "podman"):
        from trialtop.sandboxes.docker import Docker, Podman

        return Docker(timeout) if environment == "docker" else Podman(timeout)
    return Sandboxes()


def local_engines() -> list[Sandboxes]:
    """Those on which a job may have left something: Docker, and Podman where it answers."""
    podman = sandboxes_for("podman")
    return [sandboxes_for("docker"), *([] if podman.problem() else [podman])]
