"""Images' names, and which of them a registry could give again."""

from trialtop.core.errors import Refusal
from trialtop.sandboxes.docker.engine import Engine, Listed, uses_containerd

PUBLIC_TASK_IMAGES = "alexgshaw/"  # Terminal-Bench's, which Harbor itself treats as a cache
CACHED_IMAGES = (PUBLIC_TASK_IMAGES, "hb__", "sb__")  # as `harbor cache clean` has them


def as_listed(name: str) -> str:
    name, _, digest = _short(name).partition("@")
    if digest:
        return f"{_repository(name)}@{digest}"
    return f"{name}:latest" if name == _repository(name) else name


def _short(name: str) -> str:
    """Podman spells out the registry that Docker leaves unsaid."""
    return name.removeprefix("docker.io/").removeprefix("library/")


def _repository(name: str) -> str:
    folder, slash, last = _short(name).partition("@")[0].rpartition("/")
    return folder + slash + last.partition(":")[0]


def names_of(image: Listed) -> list[str]:
    """Its tags, or its digests if it was pulled by digest."""
    tags, digests = ([n for n in image.get(key) or () if "<none>" not in n] for key in ("RepoTags", "RepoDigests"))
    return list(map(_short, tags or digests))


def can_pull_again(engine: Engine, name: str) -> bool:
    if name.startswith(PUBLIC_TASK_IMAGES):
        return True
    try:
        with engine.api() as api:
            digests = api.inspect_image(name).get("RepoDigests") or ()  # type: ignore[no-untyped-call]
            exact = next((each for each in digests if _repository(each) == _repository(name)), None)
            # containerd's store gives a digest to local builds too, so there only the registry can tell.
            return bool(exact and (not uses_containerd(api.info()) or api.inspect_distribution(exact)))  # type: ignore[no-untyped-call]
    except Refusal:
        return False
