"""What a new run can be given: agents, models, and a model's providers. Each list takes a while to fetch."""

from collections.abc import Sequence

from trialtop.core.errors import Refusal
from trialtop.core.provider import Endpoint, ListedModel
from trialtop.core.run_spec import OPENROUTER
from trialtop.core.settings import Settings
from trialtop.harbor.install import find_harbor, harbor_agents
from trialtop.providers.openrouter import list_endpoints, list_models


def agents(settings: Settings, harbor: str | None = None) -> Sequence[str]:
    return harbor_agents(find_harbor(harbor or settings.harbor))


def models() -> Sequence[ListedModel]:
    return list_models()


def model_argument(model: ListedModel) -> str:
    """As Harbor's -m takes it."""
    return OPENROUTER + model.id


def require_providers(model: str) -> None:
    """Quick, so that a form can refuse before it opens the list."""
    if not model.startswith(OPENROUTER):
        raise Refusal(f"Name a model that starts with {OPENROUTER} first.")


def endpoints(settings: Settings, model: str) -> Sequence[Endpoint]:
    require_providers(model)
    own = (Endpoint(name, "from your settings") for name in settings.hosts)
    return [*list_endpoints(model.removeprefix(OPENROUTER)), Endpoint("auto", "OpenRouter chooses"), *own]
