"""The form that starts a run. It shows the exact command as it is typed."""

from collections.abc import Iterable

from msgspec.structs import asdict, replace
from textual.widget import Widget
from textual.widgets import Static

from trialtop.actions.start import Commands, default_job_name, preview, provider_models
from trialtop.core.errors import BadInput, Refusal
from trialtop.core.harbor_args import parse_args
from trialtop.core.launch import RunRequest
from trialtop.core.provider import is_free
from trialtop.core.run_form import RunForm, args_of, form_of
from trialtop.core.settings import Settings
from trialtop.core.text import safe
from trialtop.ui.lines import wrap
from trialtop.ui.screens.catalogues import FREE_WARNING, ModelPicker, agent_picker, provider_picker
from trialtop.ui.screens.form import Form, rows
from trialtop.ui.screens.launching import SAMPLE_TASKS, command_lines, review
from trialtop.ui.screens.page import labels
from trialtop.ui.widgets.field import Field
from trialtop.ui.widgets.panel import TextPanel

# Each field's label, what stands in it while it is empty, and its help.
_FIELDS = {
    "dataset": (
        "Dataset",
        "name@version, or ./path",
        "A dataset with its version, such as terminal-bench@2.0, or a folder of tasks.",
    ),
    "agent": ("Agent", "oracle", "One of Harbor's agents, such as terminus-2, or your own module:Class."),
    "model": ("Model", "openrouter/vendor/name", "The model as LiteLLM names it."),
    "tasks": ("Tasks", "all", "Names or globs, with commas between them."),
    "count": ("Task count", "all", "Run only the first so many tasks."),
    "attempts": ("Attempts", "1", "How often each task is tried. Several give pass@k and pass^k."),
    "concurrency": ("At once", "4", "How many trials run together. One for each core is safe."),
    "extra": ("More args", "", "Further arguments of harbor run, such as --ak max_turns=40 or --job-name NAME."),
    "providers": ("Providers", "no grid", "One job for each provider, such as auto, deepinfra/fp8."),
    "provider_models": ("Model names", "the same", "Each provider's name for the model: PROVIDER=MODEL."),
    "reasoning": ("Reasoning", "the provider's", "on or off, for every provider."),
    "harbor": ("Harbor", "on PATH", "The Harbor executable, where your own agent has its own."),
    "queue": ("Queue", "off", "on starts it once the launches before it have ended; off starts it at once."),
}
_LAYOUT = (
    "dataset | agent | model | tasks | count attempts concurrency | extra | providers reasoning "
    "| provider_models harbor queue"
)
_PREVIEWED_EVERY = 3600  # seconds; in effect, only after a change
_IN_CONFIG = ("dataset", "agent", "model")  # left empty, these come from the file that -c names
_PICKED = ("agent", "model", "providers")


class NewRun(Form):
    def __init__(self, title: str, request: RunRequest) -> None:
        super().__init__(request.guards)
        texts = asdict(form_of(request.harbor_args)) | {
            "providers": ", ".join(request.providers),
            "provider_models": ", ".join(map("=".join, request.host_models)),
            "reasoning": request.reasoning or "",
            "harbor": request.harbor or "",
            "queue": "on" if request.queue else "",
        }
        self._heading, self._given = title, request
        # Chosen once, so that the command shown is the one that runs.
        self._job_name = (request.parents and parse_args(request.harbor_args).get("--job-name")) or default_job_name()
        in_file = _IN_CONFIG if parse_args(request.harbor_args).has("-c") else ()
        self._fields = {
            name: Field(label, texts[name], "as in -c" if name in in_file else empty, help_text)
            for name, (label, empty, help_text) in _FIELDS.items()
        }
        self._command = TextPanel("Command")
        self._command.can_focus = False

    def content(self) -> Iterable[Widget]:
        guards = list(self.guard_fields.values())
        yield Static(self._heading, classes="heading", markup=False)
        yield from rows(*([self._fields[name] for name in row.split()] for row in _LAYOUT.split("|")))
        yield Static("Guards", classes="heading")
        yield from rows(guards[:4], guards[4:7], guards[7:])
        yield self.field_help
        yield self._command

    def action_targets(self) -> Iterable[object]:
        return self, self._command

    def offered(self) -> dict[str, str]:
        picking = labels("pick") if any(self.field is self._fields[name] for name in _PICKED) else {}
        return {"open": "check and start", **picking, **labels("sample"), "down": "next field", **super().offered()}

    def on_mount(self) -> None:
        settings = self.app.settings
        self._take_typed()
        self._previewer = self.poll(lambda: _preview(self._typed, settings), self._show_preview, _PREVIEWED_EVERY)

    def on_input_changed(self) -> None:
        self._take_typed()
        self._previewer.read_now()

    def _take_typed(self) -> None:
        try:
            self._typed: RunRequest | str = self._request()
        except Refusal as problem:
            self._typed = str(problem)

    def do_open(self) -> None:
        review(self, self._request())

    def do_sample(self) -> None:
        review(self, replace(self._request(), sample=SAMPLE_TASKS))

    def do_pick(self) -> None:
        agent, model, providers = (self._fields[name] for name in _PICKED)
        if self.field is agent:
            self.app.open(agent_picker(self.app.settings, self._fields["harbor"].value, agent.fill))
        elif self.field is providers:
            chosen = _listed(providers.value)
            self.app.open(
                provider_picker(self.app.settings, model.value, lambda tag: providers.fill(", ".join([*chosen, tag])))
            )
        else:
            self.app.open(ModelPicker(model.fill))

    def _request(self) -> RunRequest:
        texts = {name: field.value for name, field in self._fields.items()}
        reasoning, queue = texts["reasoning"].lower(), texts["queue"].lower()
        for label, text in (("Reasoning", reasoning), ("Queue", queue)):
            if text not in ("", "on", "off"):
                raise BadInput(f"{label}: {text!r} is neither on nor off.")
        args = parse_args(args_of(RunForm(**{name: texts[name] for name in RunForm.__struct_fields__})))
        named = args.has("--job-name") or (args.has("-c") and not self._given.parents)
        return RunRequest(
            (args if named else args.plus("--job-name", self._job_name)).words,
            self.app.jobs_dir,
            self.typed_guards(),
            texts["harbor"] or None,
            _listed(texts["providers"]),
            provider_models(_listed(texts["provider_models"])),
            "on" if reasoning == "on" else "off" if reasoning else None,
            values_from=self._given.values_from,
            parents=self._given.parents,
            chosen_tasks=self._given.chosen_tasks,
            queue=queue == "on",
        )

    def _show_preview(self, commands: Commands | str) -> None:
        if isinstance(commands, str):
            self._command.say(safe(commands), "warning")
        else:
            free = is_free(self._fields["model"].value)
            self._command.show(
                lambda width: (wrap(FREE_WARNING, width, "warning") if free else []) + command_lines(commands, width)
            )


def _preview(typed: RunRequest | str, settings: Settings) -> Commands | str:
    """Text is what is wrong with the form."""
    try:
        return typed if isinstance(typed, str) else preview(typed, settings)
    except (Refusal, OSError) as problem:
        return str(problem)


def _listed(text: str) -> tuple[str, ...]:
    return tuple(text.replace(",", " ").split())
