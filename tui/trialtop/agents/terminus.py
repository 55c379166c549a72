"""Terminus, Harbor's own agent. Its log is Harbor's trajectory, which it rewrites at each step."""

import re

from msgspec.structs import replace

from trialtop.agents.profile import Profile, TellsCost

_SCREEN_HEADING = re.compile(r"^(?:New Terminal Output|Current Terminal Screen):\r?\n", re.MULTILINE)

# People copy or subclass it, and may change how it calls the model.
VARIANT = Profile(
    pinnable=True,
    in_harbor=True,
    around_instruction=("\nTask Description:\n", "\n\nCurrent terminal state:"),
    working_words=("LLM interaction", "Sending keys: ['clear'"),
    setup_words=("tmux",),
)
PROFILE = replace(
    VARIANT,
    names=("terminus-2", "terminus-1", "terminus"),
    needs_model=True,
    through_litellm=True,
    tells_cost=TellsCost.EACH_CALL,
)


def is_variant(agent: str) -> bool:
    return "terminus" in agent


def without_heading(screen: str) -> str:
    return _SCREEN_HEADING.sub("", screen)
