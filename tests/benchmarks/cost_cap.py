"""Real agents in Docker against the stand-ins' bill. Prints its table in the manual: `cost_cap [AGENT...]`."""

import sys
import tempfile
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from tests.lab.account import private_account
from tests.lab.docker_engine import LabEngine
from tests.lab.lab import AGENTS, Lab
from tests.lab.openrouter import OpenRouter

ALLOWED_CALLS, AT_ONCE, SECONDS_A_CALL = 12, 2, 0.5


@contextmanager
def new_lab(engine):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        patch = stack.enter_context(private_account(folder))
        openrouter = stack.enter_context(closing(OpenRouter()))
        openrouter.price = 0.01
        for name, value in (openrouter.variables | engine.variables).items():
            patch.setenv(name, value)
        yield stack.enter_context(closing(Lab(folder, openrouter, patch)))


def whole_trial(engine, agent):
    """What a trial with a subagent was billed and shown to cost, and the price of one call."""
    with new_lab(engine) as lab:
        job, provider = lab.run(lab.args("delegate", agent=agent, docker=True)), lab.provider(agent)
        lab.trialtop("wait", job)
        return provider.spent, lab.report(job)["cost"]["known_usd"], provider.calls[-1].cost


def capped(engine, agent, price):
    """The calls that were billed past the cap, and how the trials ended."""
    with new_lab(engine) as lab:
        provider, cap = lab.provider(agent), round(price * ALLOWED_CALLS, 9)
        provider.delay = SECONDS_A_CALL
        job = lab.run(lab.args(f"long:{AT_ONCE}", agent=agent, n=AT_ONCE, docker=True), "--max-cost", f"{cap:f}")
        lab.trialtop("wait", job, status=None)
        return round((provider.spent - cap) / price), sorted({trial["state"] for trial in lab.report(job)["trials"]})


def main(agents):
    engine = LabEngine()
    with ExitStack() as stack:
        if not engine.running:
            engine.script("up")
            stack.callback(engine.script, "down")
        print(f"| agent | billed | shown | calls past the cap, {AT_ONCE} trials together | which are |")
        print("|---|---|---|---|---|")
        for agent in agents:
            billed, shown, price = whole_trial(engine, agent)
            over, states = capped(engine, agent, price)
            print(f"| {agent} | ${billed:.4f} | ${shown or 0:.4f} | {over} | {', '.join(states)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or AGENTS)
