"""The lists that the new-run form picks from: agents, models and a model's providers."""

from collections.abc import Callable, Iterable

from textual.widget import Widget

from trialtop.actions import catalogues
from trialtop.core import units
from trialtop.core.provider import Endpoint, ListedModel
from trialtop.core.settings import Settings
from trialtop.ui.columns import Column
from trialtop.ui.lines import Line, wrap
from trialtop.ui.screens.picker import Picker
from trialtop.ui.widgets.bars import Banner

FREE_WARNING = "A free model's provider may keep your prompts and train on them."


def _terms[T: (ListedModel, Endpoint)](kind: type[T]) -> list[Column[T]]:
    return [
        Column("$/M in", 8, lambda item: (units.money(item.input_price), ""), right=True),
        Column("$/M out", 8, lambda item: (units.money(item.output_price), ""), right=True),
        Column("context", 7, lambda item: (units.tokens(item.context), ""), right=True),
        Column(
            "tools", 5, lambda item: ("yes", "") if item.tools else ("no", "warning") if item.context else ("?", "")
        ),
    ]


class ModelPicker(Picker[ListedModel]):
    def __init__(self, fill: Callable[[str], object]) -> None:
        name = Column[ListedModel]("model", 24, lambda model: (model.id, ""), grows_to=70)
        columns = [name, *_terms(ListedModel)]
        super().__init__(
            "OpenRouter's models",
            columns,
            lambda m: f"{m.id} {m.name}",
            catalogues.models,
            lambda m: fill(catalogues.model_argument(m)),
            fill,
        )
        self._free_only = False

    def content(self) -> Iterable[Widget]:
        return *super().content(), Banner(self._warning)

    def offered(self) -> dict[str, str]:
        return {"free-only": "all models" if self._free_only else "free only"} | super().offered()

    def listed(self, item: ListedModel) -> bool:
        return (item.free or not self._free_only) and super().listed(item)

    def do_free_only(self) -> None:
        self._free_only = not self._free_only
        self.table.note = "free only" if self._free_only else ""
        self.narrow()

    def _warning(self, width: int) -> list[Line]:
        return wrap(FREE_WARNING if self.table.chosen and self.table.chosen.free else "", width, "warning")


def agent_picker(settings: Settings, harbor: str, fill: Callable[[str], object]) -> Picker[str]:
    column = Column[str]("agent, or type your own module:Class", 40, lambda name: (name, ""))
    return Picker("This Harbor's agents", [column], str, lambda: catalogues.agents(settings, harbor), fill, fill)


def provider_picker(settings: Settings, model: str, add: Callable[[str], object]) -> Picker[Endpoint]:
    catalogues.require_providers(model)
    columns: list[Column[Endpoint]] = [
        Column("tag", 16, lambda endpoint: (endpoint.tag, ""), grows_to=30),
        Column("provider", 18, lambda endpoint: (endpoint.provider, "muted"), drop=1),
        *_terms(Endpoint),
        Column("uptime", 6, lambda endpoint: (units.percent(endpoint.uptime), ""), right=True),
    ]
    return Picker(
        "Providers of this model",
        columns,
        lambda endpoint: f"{endpoint.tag} {endpoint.provider}",
        lambda: catalogues.endpoints(settings, model),
        lambda endpoint: add(endpoint.tag),
        add,
    )
