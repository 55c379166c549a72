"""How far real agents in Docker overshoot the cost cap. Prints the table of docs/unattended.md."""

import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from tests.lab.account import private_account
from tests.lab.docker_engine import BRIDGE, LabEngine
from tests.lab.lab import Lab
from tests.lab.openrouter import OpenRouter
from tests.lab.tasks import IMAGE, MINI_IMAGE

AGENTS = {"terminus-2": IMAGE, "mini-swe-agent": MINI_IMAGE}
PRICE, ALLOWED_CALLS, AT_ONCE = 0.25, 12, 2


def calls_over_the_cap(engine, agent, seconds_a_call):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        patch = stack.enter_context(private_account(folder))
        model = stack.enter_context(closing(OpenRouter()))
        model.price, model.delay = PRICE, seconds_a_call
        for name, value in (model.variables | engine.variables).items():
            patch.setenv(name, value)
        lab = Lab(folder, model, patch)
        args = lab.args(f"long:{AT_ONCE}", agent=agent, image=AGENTS[agent], n=AT_ONCE, docker=True)
        if agent == "mini-swe-agent":
            args += ["--ae", f"OPENROUTER_API_BASE={engine.inside(model.listen, BRIDGE)}"]
        job = lab.run(args, "--max-cost", str(PRICE * ALLOWED_CALLS))
        lab.trialtop("wait", job, status=1)
        return len(model.calls) - ALLOWED_CALLS


def main():
    engine = LabEngine()
    engine.script("up")
    try:
        print(f"| agent | a call takes | calls past the cap, {AT_ONCE} trials together |\n|---|---|---|")
        for agent in AGENTS:
            for seconds in (0.3, 2):
                print(f"| {agent} | {seconds} s | {calls_over_the_cap(engine, agent, seconds)} |", flush=True)
    finally:
        engine.script("down")


if __name__ == "__main__":
    main()
