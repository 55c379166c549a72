"""The keys in force: the table's, with the user's in their place."""

import re
from collections.abc import Mapping

from trialtop.core.errors import BadInput
from trialtop.core.settings_file import nearest
from trialtop.ui.actions import ACTIONS

type Keys = dict[str, tuple[str, ...]]

_NAMED = {
    **{name: name for name in "enter escape tab space backspace delete insert home end pageup pagedown".split()},  # noqa: SIM905
    **{name: name for name in ("up", "down", "left", "right", *(f"f{n}" for n in range(1, 13)))},
    "esc": "escape",
    "return": "enter",
    "del": "delete",
    "pgup": "pageup",
    "pgdn": "pagedown",
    "comma": ",",
}
# A terminal sends the same byte for both.
_SAME_AS = {"ctrl+i": "tab", "ctrl+m": "enter", "ctrl+h": "backspace"}
_SHOWN_AS = {"escape": "esc", "up": "↑", "down": "↓", "left": "←", "right": "→"}


def bound_keys(chosen: Mapping[str, str]) -> Keys:
    for action_id in chosen:
        if action_id not in ACTIONS:
            hint = nearest(action_id, ACTIONS) or " `?` in the cockpit lists the IDs."
            raise BadInput(f"[keys] in the settings: no action is called {action_id!r}.{hint}")
    keys = {action_id: _parse(action_id, chosen.get(action_id, action.keys)) for action_id, action in ACTIONS.items()}
    taken: dict[tuple[str, str], str] = {}
    for action in ACTIONS.values():
        for screen in action.screens:
            for key in keys[action.id]:
                if (other := taken.setdefault((screen, key), action.id)) != action.id:
                    raise BadInput(
                        f"[keys] in the settings: {key!r} would do both {other} and {action.id}. "
                        'Give one of them another key, or "" for none.'
                    )
    return keys


def shown(key: str) -> str:
    return _SHOWN_AS.get(key, key)


def _parse(action_id: str, text: str) -> tuple[str, ...]:
    typed = [text] if len(text) == 1 else [part.strip() for part in text.split(",") if part.strip()]
    return tuple(_key(action_id, key) for key in typed)


def _key(action_id: str, typed: str) -> str:
    if len(typed) == 1 and typed.isprintable():
        return "space" if typed == " " else typed
    *modifiers, name = re.split(r"\s*[+-]\s*", typed.lower())
    is_letter = re.fullmatch("[a-z]", name)
    if is_letter and modifiers == ["shift"]:
        return name.upper()
    if (is_letter and modifiers == ["ctrl"]) or (name in _NAMED and set(modifiers) <= {"ctrl", "shift"}):
        key = "+".join([*sorted(modifiers), _NAMED.get(name, name)])
        return _SAME_AS.get(key, key)
    hint = nearest(name, _NAMED) or " Write one character, a name such as f2 or enter, or ctrl+ and a letter."
    raise BadInput(f"[keys] in the settings: {typed!r}, for {action_id}, is not a key.{hint}")
