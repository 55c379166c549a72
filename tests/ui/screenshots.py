"""`make screenshots`: the manual's pictures, from real Harbor, terminus-2 and Docker, with the OpenRouter stand-in."""

import re

import pytest

from tests.lab.account import CHECKOUT
from tests.ui.user import cockpit
from trialtop.model.launch import Guards, RunRequest
from trialtop.sources.remembered import remember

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
    job = lab.run([*args, "--ak", "max_turns=25"], "--max-cost", "2", "--auto-retry", "0")
    async with cockpit(job, size=(150, 34)) as user:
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
    typed = "-d terminal-bench@2.0 -a terminus-2 -m openrouter/lab/scripted -n 2 --job-name tb2"
    remember(theme="dark", last_run=RunRequest(tuple(typed.split()), lab.jobs, Guards(max_cost=5)))
    async with cockpit(job, size=(100, 24)) as user:
        await user.press("n")
        await user.sees("harbor run")
        save(user, "new-run")
