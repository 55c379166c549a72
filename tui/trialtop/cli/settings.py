"""`trialtop settings`."""

from typing import Any

import click
import msgspec

from trialtop.actions.remembered import recall
from trialtop.cli.common import json_option, note, print_json
from trialtop.core.errors import BadInput
from trialtop.core.guard_fields import guard_texts
from trialtop.core.settings import Settings
from trialtop.core.settings_file import flattened, load_settings, settings_path, written_settings
from trialtop.core.text import safe_line
from trialtop.harbor.secrets import hide_secrets


@click.command()
@json_option
def settings(as_json: bool) -> None:
    """Check the settings file and the themes, and show each value in force and where it came from.

    \b
    Example:
      trialtop settings
    """
    rows = [{"name": name, "value": _masked(value), "source": source} for name, value, source in _in_force()]
    if as_json:
        print_json(file=safe_line(str(settings_path()), 4096), settings=rows)
        return
    click.echo(f"{settings_path()}{'' if settings_path().exists() else ' (no such file: it is optional)'}\n")
    width = max(len(row["name"]) for row in rows)
    for row in rows:
        value = "unset" if row["value"] is None else msgspec.json.encode(row["value"]).decode()
        click.echo(f"{safe_line(row['name']):{width}}  {row['source']:10}  {safe_line(value, 2000)}")


def _in_force() -> list[tuple[str, Any, str]]:
    # Imported here, so that `--help` and completion do not pay for Textual's colours.
    from trialtop.ui.keys import bound_keys
    from trialtop.ui.themes import DEFAULT_THEME, load_theme, theme_files

    loaded, written = load_settings(), flattened(written_settings())
    if loaded.theme:
        load_theme(loaded.theme)
    themes = set(theme_files())
    for name in sorted(themes):
        try:
            load_theme(name)
        except BadInput as fault:
            note(safe_line(str(fault), 2000))
            themes.remove(name)
    values = _values(loaded) | {f"keys.{action}": ",".join(keys) for action, keys in bound_keys(loaded.keys).items()}
    values["theme"] = loaded.theme or DEFAULT_THEME
    in_file = {".".join(name.split(".")[:parts]) for name in written for parts in range(1, name.count(".") + 2)}
    sources = {name: "file" if name in in_file else "default" for name in values}
    if chosen := recall().theme:
        values["theme"], sources["theme"] = (chosen, "remembered") if chosen in themes else (DEFAULT_THEME, "default")
    return [(name, value, sources[name]) for name, value in values.items()]


def _values(loaded: Settings) -> dict[str, Any]:
    tables = {"scoring": msgspec.structs.asdict(loaded.scoring), "guards": guard_texts(loaded.guards)}
    tables |= {f"hosts.{name}": msgspec.structs.asdict(host) for name, host in loaded.hosts.items()}
    top = {"jobs_dir": str(loaded.jobs_dir), "harbor": loaded.harbor, "theme": loaded.theme}
    return top | {f"{table}.{name}": value for table, values in tables.items() for name, value in values.items()}


def _masked(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _masked(inner) for name, inner in value.items()}
    return hide_secrets([value])[0] if isinstance(value, str) else value
