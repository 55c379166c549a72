"""`make screenshots`: the manual's pictures, from real Harbor, terminus-2 and Docker, with the OpenRouter stand-in."""

import re

import pytest

from tests.lab.account import CHECKOUT
from tests.ui.user import cockpit

IMAGES = CHECKOUT / "docs/images"


def save(user, name):
    svg = re.sub(
        r"@font-face \{.*?\}", "", user.app.export_screenshot(title="trialtop", simplify=True), flags=re.DOTALL
    )
    (IMAGES / f"{name}.svg").write_text(svg.replace("Fira Code,", "Menlo, DejaVu Sans Mono, Consolas,"))


@pytest.mark.anyio
@pytest.mark.timeout(900)
async def test_take_screenshots(lab, engine):
    IMAGES.mkdir(exist_ok=True)
    lab.openrouter.delay = 1
    tasks = "solve:2", "overclaim", "ratelimit", "solve", "fast", "loop", "steady", "solve:4"
    args = lab.args(*tasks, name="nightly", agent="terminus-2", docker=True, ordered=True)
    job = lab.run([*args, "--ak", "max_turns=25"], "--max-cost", "2")
    async with cockpit(job, size=(160, 34)) as user:
        await user.until(lambda: "looping ×9" in user.text and "● 2" in user.text, "a loop", timeout=600)
        save(user, "cockpit")
        await user.pilot.resize_terminal(80, 24)
        await user.sees("looping")
        save(user, "cockpit-small")
        await user.pilot.resize_terminal(120, 40)
        await user.until(lambda: "95% interval" in user.text, "the summary", timeout=600)
        await user.press("T", "T")
        await user.stops_seeing("Theme:")
        save(user, "summary-light")
